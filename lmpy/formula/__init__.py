"""R code as text, as a tree, and as model terms. Knows no data."""
