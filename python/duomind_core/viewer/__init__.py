"""The cell in a browser, live or replayed. Only `protocol` can be imported without the `watch` extra."""
