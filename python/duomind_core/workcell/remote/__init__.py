"""A cell that is served on DDS, and the agents and scripts that reach it from other processes."""
