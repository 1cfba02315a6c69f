"""Inference from a fit: its summary, intervals, predictions, robust covariances and tests."""
