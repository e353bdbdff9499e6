"""Each module here is found by its file name, and declares its commands with `registry.command`."""
