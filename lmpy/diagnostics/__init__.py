"""Checks on a fit and remedies: influence, tests of the assumptions, robust covariances, estimated weights."""
