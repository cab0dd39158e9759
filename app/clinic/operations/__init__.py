"""Running an installation: its logs, its health, and what a new one still needs."""
