"""Batches of events in Arrow's memory format: reading their framing, finding columns, and copying rows."""
