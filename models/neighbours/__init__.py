"""Exact nearest-neighbour search.

The distance is the float64 norm of `(event - point) * scale`, and of two points equally far the earlier is nearer.
An index measures it in narrower arithmetic, to within `slack + EPSILON * distance`. It prunes only what is out of
reach by that margin, and whenever the margin leaves the k nearest in doubt they are ranked again in float64.
"""
