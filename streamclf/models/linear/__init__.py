"""The linear classifier: its weights, losses, descent and calibration."""
