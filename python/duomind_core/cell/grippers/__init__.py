"""Grippers: what a cell file says of them, and how each kind takes an object."""
