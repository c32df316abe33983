"""A first look at a table, with a suggested role for each column."""
