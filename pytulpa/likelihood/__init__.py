"""The only code that touches rows: their linear predictor, their summed density, and its expansions."""
