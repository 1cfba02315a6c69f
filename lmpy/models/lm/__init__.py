"""Linear models fitted by least squares: `lm` and `fwls`."""
