"""Confines commands. It lays out what they may touch, enforces that, and checks the control files after each."""
