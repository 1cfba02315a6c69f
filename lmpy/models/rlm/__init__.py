"""Robust regression by M-estimation: `rlm`."""
