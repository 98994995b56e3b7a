"""Cooperative games, and the solvers that every Shapley method shares."""
