"""Data files as frames that give the model which R fits to the same file."""
