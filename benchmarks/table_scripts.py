"""What a user of LightGBM or scikit-learn would write for a table. Each runs as its own process."""

import json
import sys
import timeit

import pandas as pd


def frame_of(path, label):
    """Words become categories, and a date becomes its parts."""
    frame = pd.read_csv(path, engine="pyarrow")
    labels = frame.pop(label)
    for name in frame.select_dtypes("datetime"):
        moment = frame.pop(name).dt
        for part in ("hour", "day_of_week", "month", "day_of_year"):
            frame[f"{name}_{part}"] = getattr(moment, part)
    words = frame.select_dtypes(exclude="number")
    return frame.astype(dict.fromkeys(words, "category")), labels


def lightgbm(train, label, model, test=None):
    from lightgbm import LGBMClassifier

    classifier = LGBMClassifier(verbose=-1).fit(*frame_of(train, label))
    classifier.booster_.save_model(model)
    if not test:
        return {}
    from sklearn.metrics import average_precision_score, roc_auc_score

    frame, labels = frame_of(test, label)
    truth, scores = labels == classifier.classes_[1], classifier.predict_proba(frame)[:, 1]
    return {
        "roc_auc": roc_auc_score(truth, scores),
        "average_precision": average_precision_score(truth, scores),
    }


def one_record(train, label):
    """Seconds for one prediction in a warm process, ours and a pipeline's, for each container."""
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    import streamclf as sc

    frame = pd.read_csv(train, nrows=10_000)
    labels, numbers = frame.pop(label), list(frame.select_dtypes("number"))
    words = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((StandardScaler(), numbers), remainder=words)
    peer = make_pipeline(columns, LogisticRegression(max_iter=500)).fit(frame, labels)
    ours = sc.SoftmaxClassifier().fit(frame, labels)
    row = frame.iloc[[0]]
    [record] = row.to_dict("records")
    calls = {
        "a dictionary": lambda: ours.predict(record),
        "a dictionary, peer": lambda: peer.predict(pd.DataFrame([record])),
        "a DataFrame": lambda: ours.predict(row),
        "a DataFrame, peer": lambda: peer.predict(row),
    }
    return {name: min(timeit.repeat(call, number=50)) / 50 for name, call in calls.items()}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
