"""One pass over a table's rows, and those rows as steps, sorted by episode and time."""
