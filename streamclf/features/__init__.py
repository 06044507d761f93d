"""From one batch of text or numbers to rows that a classifier can use."""
