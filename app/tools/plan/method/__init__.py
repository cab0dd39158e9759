"""Reading a plan, and holding it to a protocol."""
