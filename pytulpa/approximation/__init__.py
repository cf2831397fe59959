"""Where a latent Gaussian model's tempered posterior lies: its modes, and the frames fitted to them."""
