"""Analyses: work on a fitted model that is heavy enough to need a worker."""
