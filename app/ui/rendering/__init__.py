"""Pages, charts, drawings and PDFs."""
