"""Overdispersed counts: `glm_nb`, a negative binomial glm whose theta is estimated."""
