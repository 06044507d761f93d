"""The k-NN classifier: its index, the search and the vote."""
