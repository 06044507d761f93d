"""From files and in-memory data to batches of inputs and labels."""
