"""Recognises output that the sandbox may have caused, so that the model learns of the way out."""

import re

from teatro_core.messages.tools import Text

HINT = (
    "The sandbox may have blocked this: it allows writes only to the project, temporary folders and caches, protects "
    "git's hooks and config, and hides credentials. If the command needs more, run it again with unsandboxed: true, "
    "which asks the user."
)
# git and husky print these and may still exit with 0, so the user is told too.
GIT_REFUSALS = {
    rb"could not (?:write|lock) config file|unable to write upstream branch": (
        "The sandbox kept a command from changing git's config, so a setting such as an upstream or husky's hooks was "
        "not saved. Running the same command once outside the sandbox saves it, and takes one approval."
    ),
    rb"unable to unlink (?:old )?'.*: (?:Device or resource busy|Read-only file system)": (
        "The sandbox kept git from replacing a protected file, which still has its old content. `git status` names "
        "it. Check it out outside the sandbox before committing."
    ),
    rb"can only add regular files|: unsupported file type": (
        "Git met a file that the sandbox hides, and took it for changed. Leave it alone, and name the files to add."
    ),
}
SIGNS_OF_GIT_REFUSALS = (b" config file", b"unable to ", b"regular files", b"unsupported file type")
ON_FAILURE = (
    *(b"read-only file system", b"device or resource busy", b"permission denied", b"operation not permitted"),
    *(b"erofs", b"eacces", b"eperm", b"the sandbox could not start", b"no new privileges"),
    *(b"host key verification failed", b"could not read from remote repository", b"could not read username"),
    *(b"failed to sign", b"signing failed", b"authentication agent", b"failed to write commit object"),
    *(b"docker daemon", b"docker.sock", b"failed to connect to bus", b"cannot open display"),
    *(b"unable to locate credentials", b"auth login", b"e401", b"eneedauth", b"401 unauthorized"),
)
WITHOUT_NETWORK = (b"network is unreachable", b"resolve host", b"name resolution", b"eai_again", b"connect")


def looks_blocked(shown: Text, failed: bool, network: bool) -> bool:
    if not failed:
        return False
    printed = _printed(shown).lower()
    return any(sign in printed for sign in ON_FAILURE + (() if network else WITHOUT_NETWORK))


def git_refusals(shown: Text) -> list[str]:
    printed = _printed(shown)
    if not any(sign in printed for sign in SIGNS_OF_GIT_REFUSALS):  # far quicker than the patterns
        return []
    return [words for pattern, words in GIT_REFUSALS.items() if re.search(pattern, printed)]


def _printed(shown: Text) -> bytes:
    return b"".join(part.data[part.start : part.end] for part in shown)
