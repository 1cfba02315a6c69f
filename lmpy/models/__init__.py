"""What users hold: `lm`, `aov` and `fwls`, and the classes whose methods are R's generics."""
