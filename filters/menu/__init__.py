"""A menu: as it is written, checked, and compiled."""
