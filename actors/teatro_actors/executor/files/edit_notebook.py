"""The `edit_notebook` tool."""

import hashlib
import json
from typing import Any, Literal

from teatro_actors.executor.files.changes import Plan, writing_tool
from teatro_actors.executor.files.encoding import decode, encode, readable, split_lines
from teatro_actors.executor.files.notebook import cell_spans, parse
from teatro_actors.executor.files.paths import real, shown
from teatro_actors.executor.files.store import Write
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments
from teatro_lib.toolkit.spec import PathArgument


class EditNotebook(Arguments, frozen=True):
    """Replace or delete a Jupyter cell by its id, or insert one after it (first, if no id is given)."""

    path: PathArgument
    action: Literal["replace", "insert", "delete"]
    cell_id: str = ""
    source: str | None = None
    cell_type: Literal["code", "markdown", "raw"] | None = None


def plan(args: EditNotebook, workspace: Workspace) -> Plan:
    path = real(args.path, workspace)
    before = store_of(workspace).read(path)
    if before is None:
        raise ToolError(f"{path} does not exist. Create it with write_file.")
    notebook, content = parse(path, readable(before)), decode(path, before)
    ids = notebook.ids()
    at_top = args.action == "insert" and not args.cell_id
    if not at_top and ids.count(args.cell_id) != 1:
        raise ToolError(f"{ids.count(args.cell_id)} cells have that id. The ids: {', '.join(ids[:200])}.")
    if args.action != "delete" and args.source is None:
        raise ToolError("Give the cell's `source`.")
    inside, spans = cell_spans(content)
    index = -1 if at_top else ids.index(args.cell_id)
    lead = content[inside : spans[0][0]] if spans else "\n  "  # what precedes a cell shows the file's layout
    if args.action == "delete":
        start, end = spans[index]
        if index:
            start = spans[index - 1][1]
        elif len(spans) > 1:
            end = spans[1][0]
        new, name = "", args.cell_id
    elif args.action == "replace":
        start, end = spans[index]
        new, name = _dump(_filled(json.loads(content[start:end]), args), lead), args.cell_id
    else:
        cell = _filled({"cell_type": "code", "metadata": {}}, args)
        name = f"cell-{index + 2}"
        if notebook.nbformat_minor >= 5:  # derived from the content, so that the preview and the run agree
            name = cell["id"] = hashlib.sha256(before + repr(args).encode()).hexdigest()[:8]
        new = lead + _dump(dict(sorted(cell.items())), lead)
        start = end = inside if at_top else spans[index][1]
        if not at_top:
            new = "," + new
        elif spans:
            new += ","
    after = encode(path, content[:start] + new + content[end:], before)
    verb = {"replace": "Replaced", "insert": "Inserted", "delete": "Deleted"}[args.action]
    summary = f"{verb} cell {name} in {shown(path, workspace)}."
    return Plan([Write(path, before, after, keep=args.action != "insert")], summary)


def _filled(cell: dict[str, Any], args: EditNotebook) -> dict[str, Any]:
    """The cell with its new source. Outputs of the old source would mislead, so they go."""
    cell = cell | {"cell_type": args.cell_type or cell["cell_type"], "source": split_lines(args.source or "")}
    if cell["cell_type"] == "code":
        cell.pop("attachments", None)
        return cell | {"execution_count": None, "outputs": []}
    return {key: value for key, value in cell.items() if key not in ("execution_count", "outputs")}


def _dump(cell: dict[str, Any], lead: str) -> str:
    indentation = lead.rpartition("\n")[2]  # a cell lies two levels deep
    indent = indentation[: len(indentation) // 2] if "\n" in lead else None
    dumped = json.dumps(cell, ensure_ascii=False, indent=indent).replace("\n", lead)
    return dumped.encode(errors="backslashreplace").decode()  # a lone surrogate stays an escape


TOOL = writing_tool("edit_notebook", EditNotebook, lambda args, workspace: [real(args.path, workspace)], plan)
