"""A whole plan against a protocol, for any site."""
