"""Measure a real cell, and write a file that its tasks extend."""
