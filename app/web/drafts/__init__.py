"""Keeping what was typed through Back, a reload and a new sign-in."""
