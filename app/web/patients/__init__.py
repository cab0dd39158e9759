"""Finding a patient, and the page of all that concerns them."""
