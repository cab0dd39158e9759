"""Background work: extracting cohorts, training and reviewing models, and deliveries."""
