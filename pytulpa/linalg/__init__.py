"""Linear algebra on batches of matrices. It knows no statistics."""
