"""Commands that need more care than others, and what "always" may cover."""

import os
import re

from teatro_core.util.project import is_within
from teatro_lib.policy.git import discards_work, split_git
from teatro_lib.policy.words import Command, Word
from teatro_lib.policy.wrappers import ACTIVE, RUNNERS, SCRIPT_TAKERS, SHELLS, wrapper_name

DISK_TOOLS = ("mkfs", "mke2fs", "wipefs", "blkdiscard", "mkswap")
POWER = ("shutdown", "reboot", "halt", "poweroff")
DISKS = (
    "/dev/sd",
    "/dev/hd",
    "/dev/vd",
    "/dev/xvd",
    "/dev/nvme",
    "/dev/mmcblk",
    "/dev/disk",
    "/dev/rdisk",
    "/dev/mapper",
)
SYSTEM = ("bin", "boot", "dev", "etc", "home", "lib", "lib64", "opt", "root", "sbin", "usr", "var", "System", "Users")
DELETERS = ("rm", "shred", "truncate", "unlink")
KILLERS = ("pkill", "killall", "killall5", "fuser")
INTERPRETERS = r"(?:python|pypy|node|nodejs|deno|bun|tsx|ts-node|ruby|perl|php|lua|Rscript|[gm]?awk|source|\.)[\d.]*"
# These do whatever their input or their later arguments say.
OPEN_ENDED = frozenset(("ssh", "sqlite3", "psql", "mysql", "osascript", "ed", "ex", "vi", "vim", "gdb", "export"))
WITHOUT_SUBCOMMANDS = frozenset(
    "black cp eslint flake8 jest mkdir mv mypy prettier pyright pytest rspec touch tox tsc".split()  # noqa: SIM905
)
# After these comes the word that says what is done.
LEADING = frozenset(
    "-m bisect compose config dlx eval exec foreach pip run run-script stash submodule tool x".split()  # noqa: SIM905
)
CONTAINER_TOOLS = ("docker", "docker-compose", "podman", "kubectl")


def locate(word: Word, folder: str | None, home: str) -> str | None:
    """The absolute path that a word spells, without resolving links. None if only running the line tells."""
    text = word.text
    for name in ("~",) if word.tilde else () if word.known else ("$HOME", "${HOME}"):
        if text == name or text.startswith(name + "/"):
            return os.path.normpath(f"{home or '/home'}/{text[len(name) :]}")
    if not word.known or not text or (folder is None and not text.startswith("/")):
        return None
    return "/" + os.path.normpath(os.path.join(folder or "", text)).lstrip("/")


def catastrophe(command: Command, folder: str | None, roots: tuple[str, ...], home: str) -> str:
    """What a command would do that cannot be made good, if anything."""
    name, arguments = command.program, command.arguments
    if name.startswith(DISK_TOOLS) or (name == "diskutil" and any(text.startswith("erase") for text in arguments)):
        return "erase a disk"
    if name in ("dd", "shred", "tee") and any(text.removeprefix("of=").startswith(DISKS) for text in arguments):
        return "overwrite a disk"
    if name in POWER or (name == "systemctl" and not set(POWER).isdisjoint(arguments)):
        return "shut the machine down"
    if name == "kill" and "-1" in arguments[1:]:
        return "kill every process"
    if name in ("rm", "chmod", "chown", "chgrp"):
        sweeps = any(re.match(r"-[a-zA-Z]*[rR]|--rec", text) for text in arguments)
    else:  # a `find` that deletes with no test
        sweeps = name == "find" and "-delete" in arguments
        sweeps = sweeps and {text for text in arguments if text[:1] == "-"} <= {"-delete", "-depth", "-mindepth"}
    deletes = name in ("rm", "find")
    for word in command.words[1:] if sweeps else ():
        path = locate(word, folder, home) or ""
        if word.glob and path.endswith(("/*", "/.*")):
            path = os.path.dirname(path)
        if path and (
            path[1:] in SYSTEM
            or is_within(home or "/home", path)
            or (deletes and any(is_within(root, path) or path == root + "/.git" for root in roots))
        ):
            return f"{'delete' if deletes else 'change'} everything in {path}"
    return ""


def is_fork_bomb(text: str) -> bool:
    return "&" in text and re.search(r"(?<![\w:])([\w:]++)\(\)\{\1\|\1&", "".join(text.split())) is not None


def is_push(command: Command) -> bool:
    if command.program != "git":
        return command.program == "git-push"
    start = [word.text for word in split_git(command.words[1:])[1][:2]]
    return start[:1] in (["push"], ["send-pack"]) or start in (["subtree", "push"], ["lfs", "push"])


def destruction(command: Command) -> str:
    """Why a command must be looked at every time, if it must."""
    name = command.program
    certain = all(word.known for word in command.words)
    if name in KILLERS or (name == "kill" and not certain):
        return "kills processes by name"
    if name in DELETERS or (name in ("find", "rsync") and any("-delete" in text for text in command.arguments)):
        return "deletes files"
    if name == "git" and discards_work(command.words[1:]):
        return "can discard uncommitted work"
    return ""


def scope_of(command: Command) -> str:
    """What "always" would cover: the program with its subcommand or script, else this very command, else nothing."""
    name, words = wrapper_name(command), command.words
    if destruction(command) or name in OPEN_ENDED or name in SCRIPT_TAKERS:
        return ""
    if name in RUNNERS:
        length = name.count(" ") + 1
        inner = words[length:]
        if inner and not inner[0].text.startswith("-") and inner[0].text not in ACTIVE:
            scope = scope_of(Command(inner))
            return scope and f"{Command(words[:length]).text} {scope}"
        return ""
    if name in ACTIVE:
        return name if name in ("xargs", "nohup") and name == words[0].text else ""
    if name in WITHOUT_SUBCOMMANDS:
        return words[0].text
    length = 2
    while length < len(words) and words[length - 1].text in LEADING:
        length += 1
    start = words[:length]
    named = len(start) > 1 and all(word.known and not word.glob for word in start)
    named = named and not start[-1].text.startswith(("-", "/dev/", "/proc/"))
    if name in CONTAINER_TOOLS and ("run" in command.arguments or "exec" in command.arguments):
        named, start = False, words  # the container's name is followed by any command
    if any(word.text in SHELLS or re.fullmatch(INTERPRETERS, word.text.rpartition("/")[2]) for word in start[1:]):
        return ""
    if name in SHELLS or re.fullmatch(INTERPRETERS, name):
        return Command(start).text if named else ""
    # A word that is not known yet could be the flag that makes git discard work.
    if not all(word.known for word in words) and not (named and (name != "git" or words[1].text in ("add", "commit"))):
        return ""
    if named:
        return Command(start).text
    return "" if len(words) > 1 and words[-1].text in LEADING else f"{command.text} (exactly)"
