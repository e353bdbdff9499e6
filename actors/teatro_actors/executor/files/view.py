"""Chooses between the files on disk and those with a session's staged changes."""

from teatro_actors.executor.files.store import Store
from teatro_actors.executor.workspace import Workspace


def store_of(workspace: Workspace) -> Store:
    """The files as a session sees them."""
    if not workspace.staged:
        return Store()
    from teatro_actors.executor.files.staging import overlay

    return overlay(workspace)
