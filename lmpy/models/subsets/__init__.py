"""The best subsets of predictors: `regsubsets`."""
