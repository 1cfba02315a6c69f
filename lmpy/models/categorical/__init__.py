"""Models of an outcome in categories: `polr` for ordered ones, and `multinom` for unordered ones."""
