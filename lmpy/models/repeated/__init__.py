"""Repeated measures from the multivariate model, as afex and car analyse them."""
