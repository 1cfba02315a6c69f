"""Analysis of variance: `aov`, with or without `Error()` strata."""
