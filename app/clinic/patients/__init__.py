"""A patient across every store: who they are, and erasing them."""
