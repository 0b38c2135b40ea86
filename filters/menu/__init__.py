"""The menu as a user writes it."""
