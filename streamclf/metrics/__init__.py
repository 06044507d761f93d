"""How good predictions are. Tallies of single batches add up to that of a corpus."""
