"""Tests that compare samples without a fitted model."""
