"""The classifiers' mathematics, for one batch at a time."""
