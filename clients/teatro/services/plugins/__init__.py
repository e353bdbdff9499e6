"""Installs and removes plugins."""
