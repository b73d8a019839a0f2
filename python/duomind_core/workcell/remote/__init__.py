"""A served cell, and the agents and scripts that reach it from other processes."""
