"""What those who run an installation see of it: its status, its first steps and its metrics."""
