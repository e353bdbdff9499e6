"""Reads the files of other coding agents in place, one module for each format."""
