"""Within scikit-learn's tools, in its oldest supported release as well."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

import streamclf as sc

KINDS = [sc.SoftmaxClassifier, sc.KNeighborsClassifier]


@pytest.mark.parametrize("kind", KINDS)
def test_folds_of_rows_sorted_by_label_are_stratified(corpus, kind):
    assert is_classifier(kind())
    assert cross_val_score(kind(), *corpus, cv=3).min() > 0.85


@pytest.mark.parametrize("kind", KINDS)
def test_pipelines_score_under_metadata_routing(corpus, kind):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(sc.Vectorizer(), kind(scale=False))
        assert cross_val_score(pipeline, *corpus, cv=2, error_score="raise").min() > 0.85


def test_weights_are_routed_where_they_are_requested(corpus):
    weights = np.where(np.array(corpus[1]) == "c0", 1, 1e-9)
    with sklearn.config_context(enable_metadata_routing=True):
        model = sc.SoftmaxClassifier(epochs=1).set_fit_request(sample_weight=True)
        scores = [
            cross_validate(
                clone(model).set_score_request(sample_weight=wish),
                *corpus,
                cv=2,
                params={"sample_weight": weights},
            )["test_score"].mean()
            for wish in (False, True)
        ]
    assert scores == pytest.approx([1 / 3, 1], abs=0.01)
