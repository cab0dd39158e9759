"""How a plan check reads."""
