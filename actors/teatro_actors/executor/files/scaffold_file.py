"""The `scaffold_file` tool."""

import re

from teatro_actors.executor.files.changes import Plan, writing_tool
from teatro_actors.executor.files.encoding import check_span, decode, encode
from teatro_actors.executor.files.paths import real, shown
from teatro_actors.executor.files.store import Write
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments
from teatro_lib.toolkit.spec import PathArgument


class Substitution(Arguments, frozen=True):
    find: str
    replace: str


class ScaffoldFile(Arguments, frozen=True):
    """Create a file as a copy of the file `template`, with every `find` replaced. It never overwrites."""

    path: PathArgument
    template: PathArgument
    substitutions: tuple[Substitution, ...] = ()


def plan(args: ScaffoldFile, workspace: Workspace) -> Plan:
    path, template, store = real(args.path, workspace), real(args.template, workspace), store_of(workspace)
    if store.kind(path) != "missing":
        raise ToolError(f"{path} already exists. Change it with edit_file.")
    data = store.read(template)
    if data is None:
        raise ToolError(f"The template {template} does not exist.")
    content = decode(template, data)
    table = {pair.find: pair.replace for pair in args.substitutions}
    for number, pair in enumerate(args.substitutions, 1):
        if not pair.find or pair.find not in content:
            raise ToolError(f"The template does not hold the `find` text of substitution {number}.")
    if table:  # one pass, longest first, so that no replacement is replaced again
        pattern = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
        for match in re.finditer(pattern, content):
            check_span(template, content, *match.span())
        content = re.sub(pattern, lambda match: table[match[0]], content)
    return Plan([Write(path, None, encode(template, content, data))], f"Created {shown(path, workspace)}.")


TOOL = writing_tool(
    "scaffold_file",
    ScaffoldFile,
    lambda args, workspace: [real(args.path, workspace)],
    plan,
    lambda args, workspace: [real(args.template, workspace)],
)
