"""Numbers and tables with many classes of few rows each, beside scikit-learn's discriminants."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NearestCentroid

import streamclf as sc


def clouds(classes, each, noise=0.5, seed=0, first=0):
    means = np.random.default_rng(99).normal(size=(8000, 16))
    generator = np.random.default_rng(seed)
    labels = generator.permutation(np.repeat(np.arange(first, first + classes), each))
    return means[labels] + noise * generator.normal(size=(len(labels), 16)), labels


def table(matrix, notes):
    return pd.DataFrame(matrix).add_prefix("x").assign(note=notes)


def chatter(count):
    words = np.random.default_rng(count).integers(0, 8000, (count, 3))
    return [f"n{a} n{b} n{c}" for a, b, c in words]


@pytest.mark.parametrize("noise", [0.8, 1e-4])  # the second would overflow SGD's fixed point
def test_dense_rows_do_as_well_as_their_centroids(noise):
    train, test = clouds(1000, 5, noise), clouds(1000, 2, noise, seed=1)
    model = sc.SoftmaxClassifier().fit(*train)
    best = NearestCentroid().fit(*train).score(*test)
    assert model.score(*test) > best - 0.03
    assert best - 0.15 < model.history_[-1]["accuracy"] <= best + 0.02  # no row vouches for itself


def test_a_direction_of_noise_that_all_classes_share_is_ignored():
    def noisy(matrix, labels):
        return matrix + 5 * np.random.default_rng(len(labels)).normal(size=(len(labels), 1)), labels

    train, test = noisy(*clouds(500, 6)), noisy(*clouds(500, 2, seed=1))
    best = LinearDiscriminantAnalysis().fit(*train).score(*test)
    assert sc.SoftmaxClassifier().fit(*train).score(*test) > best - 0.02


def test_many_columns_that_mix_a_few_signals():
    def embedded(matrix, labels):
        mixed = matrix @ np.random.default_rng(0).normal(size=(16, 700))
        return mixed + np.random.default_rng(len(labels)).normal(size=mixed.shape), labels

    train, test = embedded(*clouds(100, 8, 0.6)), embedded(*clouds(100, 10, 0.6, seed=1))
    model = sc.SoftmaxClassifier(epochs=1, holdout=0).fit(*train)
    assert model.score(*test) > NearestCentroid().fit(*train).score(*test) - 0.015


def test_the_rate_follows_the_classes_where_there_are_no_means():
    model = sc.SoftmaxClassifier(l2=1e-6).fit(*clouds(1000, 8))
    assert model.score(*clouds(1000, 1, seed=1)) > 0.9


def test_an_update_learns_new_classes_and_keeps_the_old():
    earlier = sc.SoftmaxClassifier().fit(*clouds(1000, 8))
    model = sc.SoftmaxClassifier().fit(*clouds(200, 8, first=1000), start_from=earlier)
    assert model.score(*clouds(1000, 1, seed=1)) > 0.8
    assert model.score(*clouds(200, 2, seed=1, first=1000)) > 0.7


def test_a_table_keeps_the_numbers_that_tell_its_classes_apart():
    (matrix, labels), (new, truth) = clouds(5100, 3), clouds(1000, 1, seed=1)
    model = sc.SoftmaxClassifier(epochs=1).fit(table(matrix, chatter(len(labels))), labels)
    best = NearestCentroid().fit(matrix, labels).score(new, truth)
    assert model.score(table(new, chatter(1000)), truth) > best - 0.04


def test_numbers_that_say_little_leave_a_table_its_shortlists():
    matrix, labels = clouds(5100, 3, noise=5)
    model = sc.SoftmaxClassifier(epochs=1).fit(table(matrix, chatter(len(labels))), labels)
    assert model._model.classifier.loss.shortlists


def test_a_table_of_many_classes_learns_its_other_columns_too():
    def rows(each, seed):
        matrix, labels = clouds(1000, each, noise=1.5, seed=seed)
        return table(matrix, [f"shop {label}" for label in labels]), labels

    assert sc.SoftmaxClassifier().fit(*rows(5, 0)).score(*rows(1, 1)) > 0.9
