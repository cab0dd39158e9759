"""The model registry and monitoring."""
