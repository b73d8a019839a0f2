"""Kinds of arm: their chains, and their bodies from a URDF or the FR3's own description."""
