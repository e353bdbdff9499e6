"""The network of commands under the level `auto`, which reaches only what the user has approved."""
