"""Learning in one pass, block by block: `train --online` and `partial_fit`."""
