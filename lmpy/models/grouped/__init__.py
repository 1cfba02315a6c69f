"""A linear model for each group of rows: `lm_list`."""
