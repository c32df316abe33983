"""Logs with actions, and the true values of the policies that are learned from them."""
