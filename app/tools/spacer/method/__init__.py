"""What Foredose adds to the paper's method."""
