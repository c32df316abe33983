"""The product beside its peers. `make bench` runs these; docs/performance.md has the results."""
