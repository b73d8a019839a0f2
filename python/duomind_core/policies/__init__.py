"""Learned policies: the wire protocol, what their numbers mean, and how their chunks reach the controller."""
