"""The TD system Ax = b, with one implementation for each shape of data."""
