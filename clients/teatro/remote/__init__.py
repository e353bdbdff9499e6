"""Admits other machines to this one, and runs commands on them."""
