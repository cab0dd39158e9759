"""Known answers, run through this installation for a physicist to sign."""
