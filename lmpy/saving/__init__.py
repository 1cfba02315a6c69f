"""Fits as JSON files: a spec and its estimates, and no rows."""
