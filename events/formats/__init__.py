"""Reading and writing tables in each format."""
