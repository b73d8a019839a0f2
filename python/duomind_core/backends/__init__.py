"""Simulators and robots, behind one protocol."""
