"""Times streamclf beside its peers. Run with `python -m benchmarks --help`."""
