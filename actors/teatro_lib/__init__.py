"""Libraries that actors and clients share. None has a process of its own."""
