"""Public names: multivariate."""

__all__: list[str] = []
