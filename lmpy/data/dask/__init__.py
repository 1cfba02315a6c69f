"""Dask frames, whose partitions are summarised where they lie."""
