"""Public names: choice."""

__all__: list[str] = []
