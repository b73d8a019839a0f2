"""A cell in Isaac Sim: `export` resolves it here, and `run_cell` builds it under Isaac's own Python."""
