"""Follows the control files of a project and of its added folders as one."""

import shlex

from msgspec.structs import replace

from teatro_actors.executor.process.shell import Shell
from teatro_actors.executor.sandbox.confinement import Sandbox
from teatro_actors.executor.sandbox.controls import Controls
from teatro_actors.executor.sandbox.layout import user_home
from teatro_actors.executor.sandbox.watch import Watch
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.project import find_project

Place = tuple[str, str]  # A project, and the folder in it where the work is done.


def places_of(workspace: Workspace) -> dict[Place, Workspace]:
    """An added folder is watched as a task that starts there would be, since it may be part of another repository."""
    options = workspace.options
    places = {(options.project, options.folder): workspace}
    for folder in options.added_folders:
        view = workspace.as_project(project := find_project(folder, user_home(workspace.environment)))
        places[project, folder] = replace(view, options=replace(view.options, folder=folder))
    return places


class Watches:
    """The first watch is the project's own."""

    def __init__(self, by_place: dict[Place, Watch]) -> None:
        self.by_place = by_place

    @property
    def controls(self) -> Controls:
        own, *added = self.by_place.items()
        joined = own[1].controls
        for (project, folder), watch in added:
            more = watch.controls
            if project != folder:  # Only a part of that repository was added, so git's own data stays read-only.
                more = replace(more, git_folders=[], repositories={})
            joined = replace(
                joined,
                paths=joined.paths | more.paths,
                loose=(joined.loose - more.paths.keys())
                | (more.loose - joined.paths.keys())
                | (joined.loose & more.loose),
                git_folders=joined.git_folders + more.git_folders,
                copies=joined.copies | more.copies,
                repositories=joined.repositories | more.repositories,
            )
        return joined

    def prepare_for(self, command: str) -> None:
        for watch in self.by_place.values():
            watch.prepare_for(command)

    def follow(self, shell: Shell, sandbox: Sandbox) -> None:
        for watch in self.by_place.values():
            watch.follow(shell, sandbox)

    def check(self) -> None:
        for watch in self.by_place.values():
            watch.check()

    def take_notes(self) -> tuple[list[str], bool]:
        news = {place: watch.take_notes() for place, watch in self.by_place.items()}
        notes = [self._located(note, place) for place, (told, _) in news.items() for note in told]
        return notes, any(has_blocked for _, has_blocked in news.values())

    def held(self) -> str:
        told = {place: watch.held() for place, watch in self.by_place.items()}
        return "\n".join(self._located(words, place) for place, words in told.items() if words)

    def _located(self, words: str, place: Place) -> str:
        """The names in a note start from its own project, which is also where a held change is accepted."""
        if place == next(iter(self.by_place)):
            return words
        return f"In {place[0]}: " + words.replace("`teatro trust", f"`teatro trust -C {shlex.quote(place[0])}")
