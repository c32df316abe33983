"""What a Python user calls: `fit`, `read_table`, `load`, and the models that they return."""
