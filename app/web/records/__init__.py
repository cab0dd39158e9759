"""Finding and reading records, and their PDFs."""
