"""The product beside its peers, by `make bench`. See docs/performance.md and docs/accuracy.md."""
