"""From a plan's steps to motion: the executives, the dispatcher, skills, monitoring and recovery."""
