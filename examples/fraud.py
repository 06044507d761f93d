"""Finds rare fraud among made-up payments, and shows what a class weight trades."""

import numpy as np
import pyarrow as pa

import streamclf as sc


def payments(rows, seed):
    random = np.random.default_rng(seed)
    fraud = random.random(rows) < 0.01
    amount = random.lognormal(3 + 1.2 * fraud, 1)
    return pa.table(
        {
            "log_amount": np.log(amount),
            "km_from_home": random.exponential(20 + 200 * fraud),
            "card_age_days": np.where(
                random.random(rows) < 0.05, np.nan, random.exponential(900 - 700 * fraud)
            ),
            "tries_this_hour": random.poisson(0.3 + 2 * fraud),
            "outcome": np.where(fraud, "fraud", "fine"),
        }
    )


train, test = (sc.read(payments(100_000, seed), features="all", label="outcome") for seed in (0, 1))
for class_weight in (None, "balanced"):
    model = sc.SoftmaxClassifier(class_weight=class_weight).fit(train)
    result = model.evaluate(test)
    [fraud] = [each for each in result["classes"] if each["label"] == "fraud"]
    print(
        f"class_weight={class_weight}: average precision {result['average_precision']:.2f},"
        f" precision {fraud['precision']:.2f}, recall {fraud['recall']:.2f}"
    )
print("Signs of fraud:", ", ".join(name for name, _ in model.top_terms()["fraud"]))
