"""The schema of the settings, their layers on disk, and trust in them."""
