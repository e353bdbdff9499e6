import shutil

import pytest

from teatro.cli.completion import complete
from tests.support.terminal import Tmux

SHELLS = {
    "bash": ("", 'eval "$(teatro completion bash)"'),
    "zsh": ("exec zsh -f", 'autoload -U compinit; compinit -uD; eval "$(teatro completion zsh)"'),
    "fish": ("exec fish --no-config", "teatro completion fish | source"),
}


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("doct", ["doctor"]),
        ("-C somewhere doct", ["doctor"]),
        ("model re", ["remove"]),
        ("model list --rem", ["--remote"]),
        ("--mode a", ["agent", "ask", "auto"]),
        ("--mode = pl", ["plan"]),
        ("--mode=pl", ["--mode=plan"]),
        ("completion --comp", []),
        ("--attach doct", []),
        ("fix the doct", []),
        ("-- --mo", []),
    ],
)
def test_a_line_is_completed(line, found):
    assert complete(line.split()) == found


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_works_in_a_real_shell(stage, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    start, load = SHELLS[shell]
    stage.run("status")
    (stage.project / "notes-of-mine.txt").touch()
    with Tmux(stage) as tmux:
        terminal = tmux.open(start, columns=160)
        terminal.send(f"{load}; printf 'load%s\\n' ed")
        terminal.await_text("loaded")
        for typed, whole in (("provid", "teatro provider"), ("--mode pl", "--mode plan"), ("--attach no", "mine.txt")):
            terminal.type(f"teatro {typed}\t")
            terminal.await_text(whole)
            terminal.press("C-u")


def test_another_shell_is_refused(stage):
    assert "bash, zsh, fish" in stage.run("completion", "csh", expect=3).stderr
