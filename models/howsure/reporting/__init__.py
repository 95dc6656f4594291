"""From findings to HTML and JSON. Layout only."""
