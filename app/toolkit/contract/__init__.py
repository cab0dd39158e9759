"""What a tool declares: its analyses, their inputs, the structures they need, and their results."""
