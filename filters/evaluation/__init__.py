"""Evaluate: what a menu makes of a batch before any state is consulted. It is pure, and runs on any thread."""
