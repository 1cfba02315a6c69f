"""Least squares on blocks of rows. This package works on numbers alone, and knows no names of variables.

Two words recur. The *triangle* of a matrix is the upper triangular factor R of its QR decomposition. It has the same
cross products as the matrix, so it can stand for any number of rows. *Effects* are Q'y, as in R's `effects`.
"""
