"""The foredose command."""
