"""Other agents' instruction files, through the real processes."""

import itertools

from tests.support import markers
from tests.support.markers import TOUCHED, expected, markers_in
from tests.support.model import Reply, bash, call

TOKEN = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"


def sent(request):
    return markers_in(request.body.decode())


def test_each_marker_is_sent_once_and_when_it_is_due(own_stage, model):
    stage = own_stage
    stage.project = markers.plant(stage.user_home)
    at_start = expected(markers.AT_START, markers.DESCRIBED)
    everything = sorted(at_start + expected(markers.ON_TOUCH))
    both = Reply(calls=[("read_file", {"path": TOUCHED}), ("bash", {"command": f"cat {TOUCHED}"})])
    model.play(both, call("read_file", path=TOUCHED), "Done.")
    stage.run("look around")
    assert [sent(request) for request in model.requests] == [at_start, everything, everything]
    assert model.requests[1].body.startswith(model.requests[0].body.removesuffix(b"]}"))
    assert [message["role"] for message in model.requests[1]["messages"][-3:]] == ["tool", "tool", "user"]

    model.play(bash(f"cat {TOUCHED}"), "Done.")
    stage.run("--continue", f"fix {TOUCHED}")
    assert sent(model.requests[-1]) == everything
    stage.run("--new", f"fix {TOUCHED}")  # The overview quotes the file, so the model need not read it.
    assert sent(model.requests[-2]) == sent(model.requests[-1]) == everything

    listed = stage.run("info").stdout
    assert "shop/CLAUDE.md (instructions): 1 in use, with the first file in shop/" in listed
    assert "not honoured: the file: AGENTS.override.md takes its place" in listed


def test_a_subfolders_instructions_are_redacted_and_outlast_compaction(stage, model):
    for folder in ("sub", "large"):
        (stage.project / folder).mkdir()
        (stage.project / folder / "a.txt").write_text("a")
    (stage.project / "sub/AGENTS.md").write_text(f"MARK-small {TOKEN}")
    (stage.project / "large/AGENTS.md").write_text("MARK-large " + "and so on " * 1500)
    touch_large = bash("cat large/a.txt")
    moves = itertools.chain(
        [bash("cat sub/a.txt"), touch_large],
        (bash(f"printf '%06000d' {step}") for step in range(12)),
        [touch_large],
        itertools.repeat("Done."),
    )
    model.play(lambda request: "A summary." if request.wants_summary else next(moves))
    stage.run("--yolo", "--context-window", 16_000, "go through it")
    ordinary = [request for request in model.requests if not request.wants_summary]
    assert len(ordinary) < len(model.requests) and TOKEN.encode() not in model.requests[1].body
    assert sent(ordinary[-2]) == ["MARK-small"] and sent(ordinary[-1]) == ["MARK-large", "MARK-small"]


def test_an_import_from_outside_waits_for_trust_and_misplaced_settings_are_named(own_stage, model):
    stage = own_stage
    (stage.user_home / "team.md").write_text(f"MARK-team {TOKEN}")
    (stage.project / "CLAUDE.md").write_text("@~/team.md")
    (stage.project / ".teatro.json").write_text('{"tools": {"shellBlocklist": ["rm"]}}')
    (stage.user_home / ".teatrorc").write_text("{}")
    said = stage.run("say hi").stderr
    assert sent(model.requests[-1]) == [] and "is read after `teatro trust`" in said
    assert f".teatro.json is not read. Settings belong in {stage.project}/.teatro/config.json." in said
    assert f".teatrorc is not read. Settings belong in {stage.home}/config.json." in said
    assert [each["waiting"] for each in stage.json("info")["agentFiles"]] == [1]
    assert f"CLAUDE.md -> {stage.user_home}/team.md" in stage.run("trust", "-y").stdout
    stage.run("say hi")
    assert sent(model.requests[-1]) == ["MARK-team"] and TOKEN.encode() not in model.requests[-1].body
