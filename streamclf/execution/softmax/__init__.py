"""Trains softmax regression. Start at `train.py`."""
