"""A model for people to read: its summary, and its report as one HTML file."""
