"""What pages and API routes share."""
