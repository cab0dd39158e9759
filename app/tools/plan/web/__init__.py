"""The tool's pages and API routes."""
