"""Cleans a Dask DataFrame, trains on it and adds predictions, all on a local cluster."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import streamclf as sc

PHRASES = {
    "billing": ["charged twice", "wrong invoice", "refund is late"],
    "delivery": ["parcel is late", "never arrived", "left at the wrong door"],
    "product": ["arrived broken", "wrong size", "stopped working"],
}


def tickets(seed, rows=5000):
    random = np.random.default_rng(seed)
    teams = random.choice(list(PHRASES), rows)
    bodies = [f"Order {random.integers(10**6)}: {random.choice(PHRASES[team])}" for team in teams]
    return pd.DataFrame({"body": bodies, "team": teams, "is_test": random.random(rows) < 0.2})


if __name__ == "__main__":
    # Unless told otherwise, Dask's dashboard listens on every interface.
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        frame = dd.from_map(tickets, range(4))
        train, test = frame[~frame["is_test"]], frame[frame["is_test"]]
        model = sc.SoftmaxClassifier().fit(sc.read(train, text="body", label="team"))
        test = test.assign(predicted=model.predict(test))  # still lazy
        print(f"accuracy {(test['predicted'] == test['team']).mean().compute():.3f}")
