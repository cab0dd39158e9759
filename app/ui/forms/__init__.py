"""Forms and uploads, as every page takes them."""
