"""Families made from other families, by adding a predictor or by reading another column of the rows."""
