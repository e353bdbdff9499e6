"""Starts and finds a project's daemon, and pairs devices with it."""
