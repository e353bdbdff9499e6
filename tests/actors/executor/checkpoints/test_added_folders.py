"""One checkpoint for a project and an added folder."""

import shutil
import time

import pytest
from msgspec.structs import replace

from teatro_actors.executor.checkpoints import store
from teatro_actors.executor.checkpoints.authors import TASK
from teatro_actors.executor.checkpoints.joint_record import recorder_for
from teatro_core.runtime.errors import UsageError
from tests.actors.executor.checkpoints.project import CheckpointedProject


class TwoFolders(CheckpointedProject):
    def __init__(self, folder):
        super().__init__(folder)
        self.added = self.user / "library"
        self.added.mkdir()
        self.files = [self.project / "same.txt", self.added / "same.txt"]
        for file in self.files:
            file.write_text(file.parent.name)

    def workspace(self, **at):
        workspace = super().workspace(**at)
        return replace(workspace, options=replace(workspace.options, added_folders=(str(self.added),)))

    def command(self, contents):
        recorder = recorder_for(self.workspace())
        recorder.before_call((), None)
        for file, content in contents.items():
            file.write_text(content)
        recorder.after_call((), TASK)
        recorder.finish(None, time.time())

    def contents(self):
        return [file.read_text() for file in self.files]

    def rows(self):
        return self.do(lambda tree: len(tree.store._keys()))


@pytest.fixture
def both(tmp_path):
    return TwoFolders(tmp_path)


def test_a_change_to_the_added_folder_alone_is_one_checkpoint(both):
    both.command({})
    assert both.rows() == 0
    both.command({both.files[1]: "changed"})
    (listed,) = both.ask("list")
    assert listed.paths == (str(both.files[1]),)
    both.ask("undo")
    assert both.contents() == ["project", "library"]
    with pytest.raises(UsageError, match=f"Checkpoint {listed.id} is undone already"):
        both.ask("undo", str(listed.id))
    both.ask("redo")
    assert both.contents() == ["project", "changed"]


def test_a_saved_checkpoint_covers_it_and_the_revert_can_be_undone(both):
    both.ask("save", "start")
    both.files[1].write_text("later")
    assert not both.ask("undo", "start").applied
    assert both.contents() == ["project", "later"]
    reverted = both.ask("undo", "start", confirm=True)
    assert both.contents() == ["project", "library"]
    both.ask("undo", str(reverted.undo_id))
    assert both.contents() == ["project", "later"]


def test_a_folder_that_now_leads_elsewhere_is_left_alone(both):
    both.command(dict.fromkeys(both.files, "changed"))
    both.added.symlink_to(shutil.move(both.added, both.user / "elsewhere"))
    assert both.left() == {str(both.added): ("keep", "this added folder has moved or is gone")}
    assert both.contents() == ["project", "changed"]


def test_the_parts_go_with_their_checkpoint_and_stay_while_it_does(both, monkeypatch):
    monkeypatch.setattr(store, "MAX_KEPT", 1)
    for number in range(4):
        both.command(dict.fromkeys(both.files, str(number)))
    assert (len(both.ask("list")), both.rows()) == (2, 4)
    both.ask("undo")
    both.ask("undo")
    assert both.contents() == ["1", "1"]
    both.do(lambda tree: tree.store.forget({"1"}))
    assert both.rows() == 0
