"""What users hold: the constructors, and the classes whose methods are R's generics."""
