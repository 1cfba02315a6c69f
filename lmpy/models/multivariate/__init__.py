"""Several responses at once: `lm` and `aov` of a `cbind()` response, and `manova`."""
