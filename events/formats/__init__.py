"""The formats that tables travel in."""
