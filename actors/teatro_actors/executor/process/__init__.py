"""Runs one shell process and its pipes. The sandboxes start it, and the `bash` tool drives it."""
