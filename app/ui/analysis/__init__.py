"""The page and the API routes that every analysis gets."""
