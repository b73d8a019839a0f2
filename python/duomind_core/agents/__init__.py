"""One mind for each arm."""
