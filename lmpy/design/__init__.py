"""From data and terms to a design: column types, R's functions, the model frame, contrasts and row blocks."""
