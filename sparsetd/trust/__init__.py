"""How far to trust a fit: bounds and diagnostics."""
