"""Reads columns of any kind into a `Table`, and finds out what their kinds are."""
