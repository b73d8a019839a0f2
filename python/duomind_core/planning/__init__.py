"""From a goal to steps: who can reach what, in which order, and whether a step may run."""
