"""`lmpy port`: from an R script to the same analysis in Python, with tests that prove it against R's output.

R runs the script and records it (`recording`, record.R). Each statement is then translated (`statements`,
`expressions`, `calls`, `values`) into a `Program`, which runs as it grows. `writing` saves that with its tests, and
`proof` runs those.
"""
