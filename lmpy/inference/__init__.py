"""What follows from one fit: its summary, intervals, predictions and likelihood."""
