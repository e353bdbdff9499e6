"""The session's own temporary files need no approval, and those of other programs do."""

import tempfile
from pathlib import Path

from teatro import events
from tests.support.model import bash, call


def test_only_the_sessions_own_temporary_files_are_free(stage, model):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name).resolve()
        (folder / "theirs").write_text("theirs")
        (stage.user_home / "diary").write_text("diary")
        model.play(
            bash(f"mkdir {folder}/own; echo out > {folder}/own/out; ln -s ~/diary {folder}/own/link"),
            call("read_file", path=f"{folder}/own/out"),
            bash(f"cat {folder}/own/out"),
            call("write_file", path=f"{folder}/own/new", content="new"),
            call("read_file", path=f"{folder}/theirs"),
            call("write_file", path=f"{folder}/theirs", content="new"),
            call("read_file", path=f"{folder}/own/link"),
            "Done.",
        )
        asked = []
        with stage.client() as client:
            for event in (session := client.start("work", approvals="edits")):
                if isinstance(event, events.DecisionRequired):
                    asked.append(event.reason)
                    session.approve(event)
        assert [reason.split()[0] for reason in asked[1:]] == [f"{folder}/theirs"] * 2 + [f"{stage.user_home}/diary"]
        assert model.requests[-1].results[2] == "out\n" and (folder / "own/new").read_text() == "new"
