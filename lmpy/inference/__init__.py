"""What follows from one fit: its summary, intervals, predictions, covariances and Wald tests."""
