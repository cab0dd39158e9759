"""A case on a page: confirming its structures, and viewing its slices."""
