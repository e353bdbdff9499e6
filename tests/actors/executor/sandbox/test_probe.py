"""The probe really tries each way out, and the steps to a full sandbox fit the system."""

import subprocess
import sys

import pytest

from teatro_core.runtime.home import Home
from teatro_lib import sandbox_support
from teatro_lib.sandbox_steps import steps
from teatro_lib.sandbox_support import OLDEST_LANDLOCK, PROBE_PROGRAM, Probe, landlock_version, probe

UBUNTU = {"ID": "ubuntu", "ID_LIKE": "debian"}
RESTRICTED = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}
LOAD_PROFILE = "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"


def test_without_a_sandbox_every_attempt_gets_through():
    assert subprocess.check_output([sys.executable, "-m", PROBE_PROGRAM, ""], text=True) == (
        "write to a file outside the project, change the mode of a file outside the project, "
        "read a credential store, reach Docker's socket, reach a local port\n"
    )


@pytest.mark.skipif(sandbox_support.available_mechanism() != "bubblewrap", reason="needs bubblewrap")
def test_bubblewrap_passes_and_is_tried_again_only_after_a_change(tmp_path, monkeypatch):
    home = Home(str(tmp_path / "home"))
    assert probe(home) == Probe()
    monkeypatch.setattr(sandbox_support, "PROBE_PROGRAM", "missing")
    assert probe(home) == Probe()
    assert "did not run under bubblewrap" in probe(home, fresh=True).failure
    monkeypatch.setattr(sandbox_support, "fingerprint", lambda: "other code")
    assert "No module named missing" in probe(home).failure


@pytest.mark.skipif(landlock_version() < OLDEST_LANDLOCK, reason="the kernel has no Landlock")
def test_landlock_fails_for_what_it_cannot_refuse(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox_support, "find_bubblewrap", lambda: "")
    failure, remedy = probe(Home(str(tmp_path)))
    assert failure == "Under Landlock a command can change the mode of a file outside the project."
    assert "full sandbox" in remedy


@pytest.mark.parametrize(
    ("release", "files", "is_installed", "commands"),
    [
        ({"ID": "debian"}, {}, False, ["sudo apt update && sudo apt install bubblewrap"]),
        ({"ID": "fedora"}, {}, False, ["sudo dnf install bubblewrap"]),
        (
            UBUNTU,
            RESTRICTED,
            False,
            [
                "sudo apt update && sudo apt install bubblewrap apparmor-profiles",
                "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/",
                LOAD_PROFILE,
            ],
        ),
        (UBUNTU, RESTRICTED | {"etc/apparmor.d/bwrap-userns-restrict": ""}, True, [LOAD_PROFILE]),
        (
            {"ID": "fedora"},
            {"proc/sys/user/max_user_namespaces": "0\n"},
            True,
            ["echo user.max_user_namespaces=1000 | sudo tee -a /etc/sysctl.d/99-userns.conf && sudo sysctl --system"],
        ),
    ],
)
def test_the_steps_are_those_that_the_system_lacks(tmp_path, release, files, is_installed, commands):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    lines = steps(tmp_path, release, is_installed=is_installed).split("\n  ")
    assert lines == ["For a full sandbox, run:", *commands, "teatro daemon stop --all"]


def test_where_no_command_is_known_to_help_none_is_made_up(tmp_path):
    assert "install bubblewrap with your package manager" in steps(tmp_path, {}, is_installed=False)
    assert "installed but does not start" in steps(tmp_path, UBUNTU, is_installed=True)
    (tmp_path / ".dockerenv").touch()
    assert steps(tmp_path, UBUNTU, is_installed=True).endswith("Run Teatro on the host.")
    assert "apt install bubblewrap\n" in steps(tmp_path, UBUNTU, is_installed=False)
