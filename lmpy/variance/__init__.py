"""Analysis of variance, comparisons of groups, and model selection."""
