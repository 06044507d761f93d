"""Runs functions on threads or a cluster, with checkpoints. It knows no machine learning."""
