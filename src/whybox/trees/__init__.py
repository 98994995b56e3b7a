"""Engines for tree models."""
