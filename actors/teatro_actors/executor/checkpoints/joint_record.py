"""Fills a checkpoint for a project that has added folders."""

from collections.abc import Iterable
from contextlib import ExitStack

from teatro_actors.executor.checkpoints.authors import Author
from teatro_actors.executor.checkpoints.record import Recorder, Report
from teatro_actors.executor.workspace import Workspace


class JointRecorder(Recorder):
    """Records the project itself, and has one more recorder for each added folder.

    The project's checkpoint is saved before its parts and dropped after them, so that no part is ever left alone.
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._parts = [Recorder(workspace, folder) for folder in workspace.options.added_folders]
        self._has_snapshots = False

    def read_ahead(self) -> None:
        super().read_ahead()
        for part in self._parts:
            part.read_ahead()

    def is_quiet(self) -> bool:
        return super().is_quiet() and all(part.is_quiet() for part in self._parts)

    def before_call(self, paths: tuple[str, ...], author: Author | None, running: Iterable[str] = ()) -> Report:
        reports = [super().before_call(paths, author, running)]
        for part in self._parts:
            part.workspace = self.workspace  # One that read ahead did not know the session.
            reports.append(part.before_call(paths, author))
        if not (paths or self._has_snapshots):
            self._has_snapshots = True
            if not self.is_quiet():  # The user may have written in one folder while the next was being copied.
                reports.append(self.before_call(paths, author, running))
        return _joined(reports)

    def after_call(
        self, paths: tuple[str, ...], author: Author | None, disowned: Iterable[str] = (), is_check: bool = False
    ) -> Report:
        own = super().after_call(paths, author, disowned, is_check)
        return _joined([own, *(part.after_call(paths, author, disowned, is_check) for part in self._parts)])

    def finish(self, author: Author | None, ended: float, left_a_job: bool = False) -> None:
        with ExitStack() as stack:  # It calls the last first, and goes on after a failure.
            stack.callback(super().finish, author, ended, left_a_job)
            for part in self._parts:
                stack.callback(part.finish, author, ended, left_a_job)

    def close(self) -> None:
        super().close()
        for part in self._parts:
            part.close()


def recorder_for(workspace: Workspace) -> Recorder:
    return JointRecorder(workspace) if workspace.options.added_folders else Recorder(workspace)


def _joined(reports: list[Report]) -> Report:
    failure = next((report.failure for report in reports if report.failure), "")
    return Report(failure, tuple(warning for report in reports for warning in report.warnings))
