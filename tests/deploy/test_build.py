import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from teatro_core import VERSION


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_a_wheel_made_from_the_source_archive_knows_its_commit_and_date(tmp_path):
    given = {"SOURCE_DATE_EPOCH": "1000000000", "TEATRO_COMMIT": "0123456789abcdef"}
    build = ["uv", "build", "--quiet", "--out-dir", tmp_path, Path(__file__).parents[2]]
    subprocess.run(build, env=os.environ | given, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed := tmp_path / "installed")
    command = [sys.executable, "-c", "from teatro.cli.launcher.entry import main; main()", "--version"]
    printed = subprocess.check_output(command, cwd=installed, env={"TEATRO_HOME": str(tmp_path / "home")}, text=True)
    assert printed == f"teatro {VERSION} (commit 0123456789ab, built 2001-09-09)\n"
