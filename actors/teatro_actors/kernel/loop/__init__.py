"""The agent loop and its state, as pure functions. Nothing here does I/O."""
