"""Says which commands give this Linux system a working bubblewrap."""

import platform
from pathlib import Path

INSTALLERS = {"debian": "sudo apt update && sudo apt install", "fedora": "sudo dnf install"}
# Each kernel setting forbids user namespaces when it is 0, and this value allows them.
NAMESPACE_SETTINGS = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 1000}
APPARMOR_SETTING = "kernel.apparmor_restrict_unprivileged_userns"
# Ubuntu 24.04 ships this profile switched off. From 25.04 it is in place.
APPARMOR_PROFILE = "etc/apparmor.d/bwrap-userns-restrict"
CONTAINER_FILES = (".dockerenv", "run/.containerenv")
IN_CONTAINER = "For a full sandbox a container must be allowed to create namespaces, which Docker forbids by default."
RESTART = "teatro daemon stop --all"


def steps_here(*, is_installed: bool) -> str:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    return steps(Path("/"), release, is_installed=is_installed)


def steps(root: Path, release: dict[str, str], *, is_installed: bool) -> str:
    """Names only what the system at `root` lacks. Each command has a line of its own."""
    families = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    installer = next((INSTALLERS[family] for family in families if family in INSTALLERS), "")
    if any((root / name).exists() for name in CONTAINER_FILES):
        if is_installed:
            return f"{IN_CONTAINER} Run Teatro on the host."
        install = f"{installer} bubblewrap" if installer else "(install bubblewrap with your package manager)"
        return "\n  ".join([f"{IN_CONTAINER} Run Teatro on the host or, if this one may, run:", install, RESTART])
    packages, commands = [] if is_installed else ["bubblewrap"], []
    if _setting(root, APPARMOR_SETTING) == "1":
        if not (root / APPARMOR_PROFILE).exists():
            packages.append("apparmor-profiles")
            commands.append("sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/")
        commands.append(f"sudo apparmor_parser -r /{APPARMOR_PROFILE}")
    for name, value in NAMESPACE_SETTINGS.items():
        if _setting(root, name) == "0":
            commands.append(f"echo {name}={value} | sudo tee -a /etc/sysctl.d/99-userns.conf && sudo sysctl --system")
    if not packages and not commands:
        return (
            "bubblewrap is installed but does not start. `bwrap --unshare-pid --ro-bind / / --proc /proc true` says "
            f"why. Once that works, run `{RESTART}`."
        )
    opening = "For a full sandbox, run:"
    if packages and installer:
        commands.insert(0, " ".join([installer, *packages]))
    elif packages:
        opening = f"For a full sandbox, install {' and '.join(packages)} with your package manager, and run:"
    return "\n  ".join([opening, *commands, RESTART])


def _setting(root: Path, name: str) -> str:
    try:
        return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
    except OSError:
        return ""
