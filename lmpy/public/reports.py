"""Public names: reports."""

from lmpy.reports.objects import rprint

__all__ = ["rprint"]
