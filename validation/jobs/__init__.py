"""Seeded jobs that are plainly feasible, and a judge of them. Both rest on the user docs alone, not on the planner."""
