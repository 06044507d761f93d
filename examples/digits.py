"""Classifies the small images of handwritten digits that come with scikit-learn."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import streamclf as sc

pixels, digits = load_digits(return_X_y=True)
train_pixels, test_pixels, train_digits, test_digits = train_test_split(
    pixels, digits, random_state=0
)

for model in (sc.SoftmaxClassifier(), sc.KNeighborsClassifier(k=3)):
    model.fit(train_pixels, train_digits)
    print(f"{model}: accuracy {model.score(test_pixels, test_digits):.3f}")
