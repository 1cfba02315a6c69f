"""Public names: reports."""

__all__: list[str] = []
