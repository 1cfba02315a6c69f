"""Compare one of lmpy's results with the lines that R printed for it."""
