"""Tables of sums of squares and deviance, and error strata."""
