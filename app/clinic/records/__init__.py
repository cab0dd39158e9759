"""Saved results, with their decisions, outcomes and issued PDFs."""
