"""Densities of rows with latent values that no other row informs, which are integrated over their prior.

Draws cannot stand in for that integral. Posterior draws of such a value have seen the row, and few prior
draws come near a row that determines it well.
"""

from pytulpa.generics.unseen.scoring import Unseen, repeats_of, scored_weights

__all__ = ["Unseen", "repeats_of", "scored_weights"]
