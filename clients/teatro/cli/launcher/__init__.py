"""Starts a command quickly, by handing it to a fork of the warm supervisor."""
