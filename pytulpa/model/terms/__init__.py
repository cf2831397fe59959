"""The latent terms, a file each: what their effects mean, and their prior."""
