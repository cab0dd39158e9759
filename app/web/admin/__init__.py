"""The audit log, the clinic's settings and erasure."""
