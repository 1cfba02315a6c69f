"""Tidy frames, tables of several models, and saved fits."""
