"""The commands that people know from other agents."""

import json

import pytest

from teatro_core.runtime.errors import NotFoundError, UsageError
from tests.support.frontend import open_chat
from tests.support.model import bash

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


async def test_plan_effort_status_resume_and_export(in_stage, model):
    (in_stage.project / ".teatro").mkdir()
    (in_stage.project / ".teatro/config.json").write_text(json.dumps({"limits": {"dailyTokens": 10**12}}))
    async with open_chat(in_stage) as chat:
        assert "starts with your first message" in await chat.command("/status")
        with pytest.raises(UsageError, match="Give one of: default, none"):
            await chat.command("/effort extreme")
        await chat.command("/effort", "high")
        model.play("Pears are ripe.")
        await chat.ending(chat.command(f"/plan pick apples with {SECRET}"))
        assert model.requests[-1]["reasoning_effort"] == "high"
        status = " ".join((await chat.command("/status")).split())
        for part in ("Session: 1, pick apples", "Effort: high", "Mode: plan", "of 1,000,000,000,000 tokens"):
            assert part in status
        assert "Left today: 999," in await chat.command("/usage")

        await chat.command("/export", "Save as")
        exported = (in_stage.project / "teatro-session-1.md").read_text()
        assert "Pears are ripe." in exported
        assert SECRET not in exported
        await chat.command("/export", "clipboard")
        assert chat.copied == [exported]
        with pytest.raises(UsageError, match="exists"):
            await chat.command("/export teatro-session-1.md")

        await chat.command("/new")
        await chat.command("/effort DEFAULT")
        model.play("Done.")
        await chat.task("mend the fence")
        assert "reasoning_effort" not in model.requests[-1]
        await chat.command("/resume pears", "apples")
        assert (len(chat.questions[0].options), chat.conversation.session_id) == (1, 1)
        await chat.command("/resume", "fence")
        assert chat.conversation.session_id == 2
        with pytest.raises(NotFoundError, match="No session here holds 'plums'"):
            await chat.command("/resume plums")
    assert "teatro sessions list" in in_stage.run("go on", "--resume", expect=3).stderr


async def test_the_focus_of_a_compaction_reaches_the_summary_request_redacted(in_stage, model):
    model.play(*[bash(f"seq {n}000") for n in (1, 2, 3)], "Done.")
    async with open_chat(in_stage, yolo=True) as chat:
        await chat.task("count")
        model.play("Done.")
        await chat.task("and now rest")
        await chat.ending(chat.command(f'/compact the "parser" and {SECRET}'))
        assert model.requests[-1].wants_summary
        assert 'the "parser" and [REDACTED:' in model.requests[-1]["messages"][-1]["content"]


async def test_memory_offers_what_is_read_and_follows_no_link_out(in_stage, tmp_path):
    (in_stage.project / "CLAUDE.md").write_text("Be brief.")
    (tmp_path / "private").write_text("not for the project")
    (in_stage.project / "GEMINI.md").symlink_to(tmp_path / "private")
    async with open_chat(in_stage) as chat:
        assert "Nothing was saved" in await chat.command("/memory", "AGENTS.md")
        labels = [each.label for each in chat.questions[0].options]
        assert labels == ["CLAUDE.md", "AGENTS.md", "~/.teatro/instructions.md"]
        await chat.command("/memory", "CLAUDE.md")
        assert chat.edited == [str(in_stage.project / name) for name in ("AGENTS.md", "CLAUDE.md")]
