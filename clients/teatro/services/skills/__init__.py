"""Installs, switches and removes skills."""
