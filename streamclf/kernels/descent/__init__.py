"""Score rows with a linear model, and train it."""
