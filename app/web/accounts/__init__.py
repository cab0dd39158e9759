"""Signing in, a user's own account, and managing users."""
