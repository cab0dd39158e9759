"""Protocols, and the check of a plan against one, which the Plan and liver tools share."""
