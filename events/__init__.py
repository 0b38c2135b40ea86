"""Arrow in and out: decoding, limits, columns by name and the expression language."""
