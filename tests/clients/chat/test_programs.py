import asyncio
import contextlib
import shutil

import pytest

from teatro.chat import programs


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize(("ending", "expected"), [("", ["alias", "function"]), ("exit 1", [])])
def test_a_shell_line_has_the_users_aliases_and_survives_a_broken_rc_file(
    tmp_path, monkeypatch, shell, ending, expected
):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / f".{shell}rc").write_text(f"echo noise; alias one='echo alias'; two() {{ echo function; }}; {ending}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SHELL", shutil.which(shell))
    programs._definitions_of.cache_clear()
    shown = []
    asyncio.run(
        programs.run_shell("{ one; two; } 2>/dev/null; echo ran", str(tmp_path), shown.extend, contextlib.nullcontext)
    )
    assert shown == [*expected, "ran"]
