"""Least squares on blocks of rows: a mergeable R factor, R's rank rule, refinement. Knows no names."""
