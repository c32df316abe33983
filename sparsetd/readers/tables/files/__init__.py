"""A file or a frame as a stream of chunks of rows, whatever its format."""
