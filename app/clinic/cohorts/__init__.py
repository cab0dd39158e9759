"""The patients that models are trained on."""
