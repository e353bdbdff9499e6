"""Runs the tests that need root as the root of a user namespace. Root itself runs them where they are."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
OWN_ROOT = [
    *("unshare", "--map-root-user", "--mount", "--net", "sh", "-c"),
    *('mount -t tmpfs none /run && ip link set lo up && exec "$@"', "sh"),
]

if os.getuid():

    def test_what_needs_network_namespaces(tmp_path):
        if not shutil.which("unshare") or subprocess.run([*OWN_ROOT, "true"]).returncode:
            pytest.skip("needs Linux, iproute2 and user namespaces")
        files = [path for path in (ROOT / "tests").rglob("test_*.py") if "mark.namespaces" in path.read_text()]
        command = [sys.executable, "-m", "pytest", "-q", "-m", "namespaces", f"--basetemp={tmp_path}/in", *files]
        environment = os.environ | {"TEATRO_TESTS_FORBID_SKIPS": ""}
        ran = subprocess.run([*OWN_ROOT, *command], cwd=ROOT, env=environment, capture_output=True, text=True)
        assert ran.returncode == 0 and " passed" in ran.stdout, ran.stdout[-6000:] + ran.stderr[-2000:]
