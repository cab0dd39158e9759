"""A protocol's goals and derived structures, apart from any file."""
