"""Adding and dropping terms: `drop1`, `add1` and `step`."""
