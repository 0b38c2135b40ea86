"""The expression language: a subset of Python's syntax, checked and then evaluated on columns."""
