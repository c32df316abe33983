"""Transitions, their checks and episodes, and the sums that a fit starts from."""
