"""The data folder: models, menus, counts and kept events."""
