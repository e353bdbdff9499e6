"""Sets up a first model by asking at the terminal."""
