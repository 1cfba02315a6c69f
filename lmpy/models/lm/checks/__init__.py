"""Tests of the assumptions of least squares."""
