"""Screening rules and reason codes, built from the methods."""
