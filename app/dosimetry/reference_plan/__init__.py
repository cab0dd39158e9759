"""A quick, idealised plan on a patient's own contours, from which achievable DVHs are read."""
