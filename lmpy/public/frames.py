"""Public names: frames."""

from lmpy.data.files.reading import read_data

__all__ = ["read_data"]
