"""Starts and lists workers, and spreads a list of items over them."""
