"""What the `refactor` command and `/refactor` ask for."""

import os

from teatro_core.runtime.errors import NotFoundError

SPLIT_GOAL = """\
Split the file {path} into smaller modules, each with one job.

- Start with the outline tool, and read the file.
- Move code as it is, and change no behaviour. For TypeScript, the refactor tool moves declarations.
- Keep compatibility exports: the file stays, and every name that can be imported from it now must still be importable \
from it afterwards, so export again what you move.
- Make no import cycle, and overwrite no file that exists.
- Check the result with read_lints. End by saying what went where."""


def split_goal(path: str, folder: str) -> str:
    if not os.path.isfile(os.path.join(folder, os.path.expanduser(path))):
        raise NotFoundError(f"There is no file {path} to split.")
    return SPLIT_GOAL.format(path=path)
