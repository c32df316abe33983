"""Choosing λ, α and relax from the data."""
