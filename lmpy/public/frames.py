"""Public names: frames."""

__all__: list[str] = []
