"""Solvers of the Elastic-Net-TD fixed point, in the coordinates of a `System`."""
