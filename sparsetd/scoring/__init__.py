"""Predictions: the value of every episode of a dataset, each with its own history."""
