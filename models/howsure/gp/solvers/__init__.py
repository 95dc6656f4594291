"""The linear algebra of a GP whose rows have a Gaussian form: exact, low-rank, or in tiles."""
