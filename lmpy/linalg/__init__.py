"""Least squares on blocks of rows: a mergeable triangle, R's rank rule, refinement. Knows no names."""
