"""The demo: its simulated clinic and its sample files."""
