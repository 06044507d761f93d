"""Sorts, counts and reductions over more data than one process can hold."""
