"""Downloads a model, and runs its server."""
