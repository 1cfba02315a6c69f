"""R code on columns: the evaluator and its table of functions."""
