"""One shell process and its pipes, which the sandboxes start and the `bash` tool drives."""
