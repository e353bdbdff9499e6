"""The pages of /config for models, instructions and skills."""

import json

from tests.clients.chat.steps import choose


def test_each_page_saves_what_is_chosen_and_takes_it_back(own_tmux, own_stage, tmp_path):
    def saved(name):
        return json.loads((own_stage.home / name).read_text())

    (tmp_path / "tidy").mkdir()
    (tmp_path / "tidy/SKILL.md").write_text("---\nname: tidy\ndescription: Tidies up\n---\nBe tidy.\n")
    (editor := tmp_path / "editor").write_text('#!/bin/sh\necho "Be brief." > "$1"\n')
    editor.chmod(0o755)
    own_stage.env |= {"EDITOR": str(editor), "VISUAL": str(editor)}
    own_stage.run("provider", "add", "lab", "--base-url", own_stage.model.url)
    terminal = own_tmux.open("teatro chat --skill coding")
    terminal.await_text("Active skills: coding")
    terminal.send("/config")

    choose(terminal, "Saves to", "Models")
    choose(terminal, "Add…", "Add…")
    choose(terminal, "The new model", "lab/small")
    choose(terminal, "tokens\n", "lab/small")
    choose(terminal, "Use by default", "Window")
    choose(terminal, "lab/small: Window", "9000")
    choose(terminal, "9,000 tokens", "lab/small")
    assert saved("providers.json")["providers"]["lab"]["models"] == {"small": {"contextWindow": 9000}}
    choose(terminal, "Use by default", "Remove")
    choose(terminal, "Remove lab/small?", "Yes")
    terminal.await_text("Removed lab/small")
    terminal.await_text("Add…")
    terminal.press("Escape")

    choose(terminal, "Saves to", "Instructions")
    whole_path = f"{own_stage.home}/instructions.md"  # it may be wider than the screen
    terminal.await_that(lambda text: whole_path in text.replace("\n", ""), whole_path)
    assert (own_stage.home / "instructions.md").read_text() == "Be brief.\n"

    choose(terminal, "Saves to", "Skills")
    choose(terminal, "Install…", "Install…")
    choose(terminal, "A path, a git URL", str(tmp_path / "tidy"))
    choose(terminal, "Tidies up", "tidy")
    choose(terminal, "Turn on for", "Turn on")
    choose(terminal, "tidy (on)", "tidy")
    assert saved("config.json") == {"skills": {"tidy": {"enabled": True}}}
    choose(terminal, "Turn off", "Remove")
    choose(terminal, "Remove tidy?", "Yes")
    terminal.await_text("Install…")
    assert saved("config.json") == {} and not (own_stage.home / "skills/tidy").exists()
