"""Builds and searches a k-NN index."""
