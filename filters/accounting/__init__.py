"""Counts, weights, and the sample for drift."""
