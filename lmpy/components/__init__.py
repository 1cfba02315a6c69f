"""Principal components, and regression on them."""
