"""Delimited text, as people save it."""
