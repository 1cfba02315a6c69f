"""Public names: means."""

__all__: list[str] = []
