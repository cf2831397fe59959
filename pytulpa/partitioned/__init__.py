"""Regression on a Dask table, whose rows stay on the workers.

`survey` finds the levels and what transforms learn, `census` checks every row and sums what the default
priors need, and `fitting` has the likelihood summarised. Only `table` knows Dask.
"""
