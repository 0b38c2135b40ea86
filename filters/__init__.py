"""Menus, paths, prescales and counting: a table in, decisions out."""
