"""Checks on a fit: influence, and tests of its assumptions."""
