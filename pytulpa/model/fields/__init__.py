"""Smooths and fields: normal processes over nodes in time, in space or along a covariate."""
