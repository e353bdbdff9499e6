"""Schedules: their files, and the requests that list and run them."""
