"""Runs jobs over whole corpora, on threads or on a cluster. The only layer that uses Dask."""
