"""Finds rare fraud in a made-up table of payments, and shows what a class weight trades."""

import numpy as np
import pyarrow as pa

import streamclf as sc

COUNTRIES = ["NO", "SE", "DK", "FI", "DE"]
GOODS = ["groceries", "fuel", "train tickets", "books", "shoes", "a phone", "gift cards"]


def payments(rows, seed):
    random = np.random.default_rng(seed)
    fraud = random.random(rows) < 0.01

    def for_thieves(share, theirs, others):
        return np.where(fraud & (random.random(rows) < share), theirs, others)

    home = random.choice(COUNTRIES, rows)
    is_abroad = random.random(rows) < np.where(fraud, 0.7, 0.05)
    hours = for_thieves(0.6, random.uniform(1, 5, rows), random.normal(14, 4, rows) % 24)
    seconds = 86_400 * random.integers(0, 365, rows) + 3600 * hours
    goods = for_thieves(0.6, random.choice(GOODS[-2:], rows), random.choice(GOODS, rows))
    card_age = random.exponential(900 - 700 * fraud).round()
    return pa.table(
        {
            "payment_id": np.arange(rows),
            "amount": for_thieves(
                0.6, random.uniform(120, 480, rows), random.lognormal(3, 1, rows)
            ),
            "merchant": for_thieves(
                0.5, random.integers(900, 930, rows), random.zipf(1.2, rows) % 2000
            ),
            "card_country": home,
            "country": np.where(is_abroad, random.choice(COUNTRIES, rows), home),
            "time": np.datetime64("2024-01-01", "s") + seconds.astype("m8[s]"),
            "card_age_days": np.where(random.random(rows) < 0.05, np.nan, card_age),
            "description": [f"order {n} of {own}" for n, own in enumerate(goods)],
            "outcome": np.where(fraud, "fraud", "fine"),
        }
    )


# The kinds of the columns are found, and the id is left out. Only a code needs saying.
train, test = (
    sc.read(payments(100_000, seed), features="all", categories="merchant", label="outcome")
    for seed in (0, 1)
)
for class_weight in (None, "balanced"):
    model = sc.SoftmaxClassifier(class_weight=class_weight).fit(train)
    result = model.evaluate(test)
    [fraud] = [each for each in result["classes"] if each["label"] == "fraud"]
    print(
        f"class_weight={class_weight}: average precision {result['average_precision']:.2f},"
        f" precision {fraud['precision']:.2f}, recall {fraud['recall']:.2f}"
    )
print("Signs of fraud:", "; ".join(name for name, _ in model.top_terms()["fraud"]))
