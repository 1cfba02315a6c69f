"""The public names of each topic."""
