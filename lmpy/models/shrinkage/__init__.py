"""Principal components, regression on them, and ridge regression."""
