"""A column's cells as numbers, flags, labels, times or ids."""
