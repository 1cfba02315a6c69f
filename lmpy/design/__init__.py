"""From a formula's terms and the data to the model frame and the design matrix."""
