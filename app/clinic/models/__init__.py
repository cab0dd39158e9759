"""Model versions: drafts, their review and approval, and monitoring in use."""
