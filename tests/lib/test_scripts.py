"""Which of a project's files count as the scripts of a command."""

import pytest

from teatro_lib.settings.scripts import scripts_of_line
from tests.support.repository import write


@pytest.mark.parametrize(
    ("line", "scripts"),
    [
        ("./tools/guard.sh src/app.py", ["tools/guard.sh"]),
        ("LEVEL=2 timeout 5 tools/guard.sh", ["tools/guard.sh"]),
        ("/usr/bin/python3.12 -u 'my check.py' src/app.py", ["my check.py"]),
        ("true&&bash tools/guard.sh|uv run src/app.py", ["tools/guard.sh", "src/app.py"]),
        ("# don't skip\nsh tools/guard.sh", ["tools/guard.sh"]),
        (". tools/guard.sh\npython -m src.app", ["tools/guard.sh", "src/app.py"]),
        ("uv run python src/app.py", ["src/app.py"]),
        ("ruff check . src/app.py", []),
        ("uv run ruff check src/app.py", []),
        ("python -m pytest src/app.py", []),
        (".venv/bin/python .teatro/guard.py", []),
        ("sh missing.sh; sh ../outside.sh", []),
    ],
)
def test_a_file_that_is_run_counts_and_one_that_is_worked_on_does_not(tmp_path, line, scripts):
    names = ("tools/guard.sh", "src/app.py", "my check.py", ".venv/bin/python", ".teatro/guard.py", "../outside.sh")
    write(tmp_path / "project", dict.fromkeys(names, ""))
    assert scripts_of_line(line, str(tmp_path / "project")) == scripts
