"""From text to tokens, terms and weighted rows."""
