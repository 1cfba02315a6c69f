"""From evaluated variables and terms to a design: the model frame, the spec and row blocks."""
