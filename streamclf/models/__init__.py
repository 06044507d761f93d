"""What a model is, and the classifiers' mathematics for one batch at a time."""
