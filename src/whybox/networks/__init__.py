"""Engines for neural networks."""
