"""Phantoms and simulated patients. They are no evidence of clinical accuracy."""
