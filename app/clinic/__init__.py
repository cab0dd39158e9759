"""What a clinic stores."""
