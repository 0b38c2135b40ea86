"""Counts, weights, and the columns that kept events get."""
