"""What is reported of a mixed model: its summary, tests, intervals and random effects."""
