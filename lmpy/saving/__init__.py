"""Fits as JSON files, which hold a model's formula and estimates but not its rows.

This folder has the records that every kind of model shares. Each kind has its own in `saved.py`, in its folder.
"""
