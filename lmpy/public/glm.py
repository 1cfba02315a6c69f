"""Public names: glm."""

__all__: list[str] = []
