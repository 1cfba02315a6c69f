"""Tidy frames, tables of several models, and plain objects as R prints them."""
