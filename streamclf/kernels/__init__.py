"""Compiled loops: arrays in, arrays out, the GIL released. The only layer that uses Numba."""
