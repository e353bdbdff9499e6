"""Any file comes back from its stand-ins as it was, and none of its secrets is in what is sent."""

import os
import tempfile

from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.executor.remote.masking import masked_tree, unmasked
from teatro_actors.executor.remote.objects import Objects, create_store
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.workers import FileChange, FileVersion
from teatro_core.runtime.home import Home

SECRETS = [b"house-" + os.urandom(8).hex().encode() for _ in range(2)]
PIECES = st.sampled_from([*SECRETS, b"\r\n", b"\xff", b"teatro_withheld_", b"0" * 16, b"'", b"\\1"])


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(PIECES, max_size=12).map(b"".join))
def test_masking_and_unmasking_give_the_same_bytes(content):
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(project := folder + "/project")
        with open(project + "/file", "wb") as file:
            file.write(content)
        create_store(folder + "/store")
        objects = Objects(folder + "/store", project, folder + "/index", os.environ)
        objects.run("add", "file")
        workspace = Workspace(
            Home(folder + "/home"),
            TaskOptions(project=project, folder=project, models=()),
            {},
            "1",
            "task",
            project,
            {},
        )
        tree, _ = masked_tree(objects, workspace, project, ("house-[0-9a-f]{16}",))
        sent = objects.run("cat-file", "blob", f"{tree}:file")
        assert not any(secret in sent for secret in SECRETS)
        (change,) = unmasked(
            [FileChange(path=b"file", before=None, after=FileVersion(mode="100644", content=sent))], workspace, project
        )
        assert change.after.content == content
