"""The toy's page and API routes."""
