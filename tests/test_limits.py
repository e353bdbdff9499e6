"""The figures in docs/limits.md are the code's."""

import pkgutil
import re
from pathlib import Path

import pytest

from teatro_core.errors import UsageError

PAGE = Path(__file__).parent.parent / "docs" / "limits.md"
UNITS = {"kB": 10**3, "MB": 10**6, "KiB": 2**10, "MiB": 2**20}
CORE, EXECUTOR, GATEWAY = "teatro_core", "teatro_actors.executor", "teatro_actors.gateway"
# By the start of a row: a module, and the constants in it that the row's figures are.
SOURCES = {
    "A goal": "teatro.sdk.inputs LONGEST_GOAL",
    "Piped input": "teatro.sdk.inputs LARGEST_INPUT",
    "What the model first sees": f"{EXECUTOR}.prepare LARGEST_ATTACHMENTS",
    "An image": f"{CORE}.images LARGEST_IMAGE LONGEST_SIDE",
    "Input to `vault test`": "teatro.cli.commands.vault LARGEST_TEST",
    "A list for `fanout`": "teatro.cli.commands.fanout LARGEST_LIST teatro.workers.fanout MOST_ITEMS",
    "The arguments of a call": "teatro.sdk.inputs LONGEST_ARGUMENTS",
    "A settings file": f"{CORE}.settings.files LARGEST_FILE DEEPEST",
    "`vault.json`": f"{CORE}.secrets.vault LARGEST_FILE",
    "A `.env` file": f"{EXECUTOR}.dotenv_files LARGEST_FILE",
    "Instruction files": f"{EXECUTOR}.prepare LARGEST_INSTRUCTIONS",
    "A skill, role": f"{CORE}.skills.document LARGEST_DOCUMENT",
    "A skill's supporting": f"{EXECUTOR}.skills LARGEST_SUPPORTING_FILE",
    "A skill to install": f"{CORE}.skills.sources LARGEST_SKILL MOST_FILES",
    "A repository of skills": f"{CORE}.skills.repository LARGEST_DOWNLOAD",
    "A file to change": f"{EXECUTOR}.files.store LARGEST_FILE",
    "A file in a checkpoint": f"{EXECUTOR}.checkpoints.tree LARGEST_FILE",
    "A file for a language": f"{EXECUTOR}.language.source LARGEST_SOURCE",
    "A command's output": f"{EXECUTOR}.spool FIRST LAST",
    "All kept outputs": f"{EXECUTOR}.spool IN_ALL MOST_FILES",
    "The patches of": f"{EXECUTOR}.git.reading MAX_PATCH_BYTES",
    "A shell line": f"{CORE}.policy.shell LONGEST_LINE MOST_COMMANDS",
    "A web page": f"{CORE}.messages.features LARGEST_PAGE",
    "A message of a language": f"{EXECUTOR}.language.rpc LARGEST_MESSAGE",
    "A message of the browser": "teatro_actors.browser.extension LARGEST_MESSAGE",
    "A reply,": f"{GATEWAY}.reply LONGEST_REPLY MOST_CALLS",
    "One event": f"{GATEWAY}.protocols.base LARGEST_EVENT",
    "A whole stream": f"{GATEWAY}.call LARGEST_STREAM",
    "An error's body": f"{GATEWAY}.call LARGEST_ERROR",
    "A message of an MCP": f"{CORE}.json_lines LARGEST_MESSAGE",
    "An MCP server's tools": "teatro_actors.mcp_host.listing MOST_ITEMS LARGEST_LIST",
    "A channel's message": "teatro_actors.mcp_host.channels LARGEST_EVENT",
    "A message to `teatro acp`": f"{CORE}.json_lines LARGEST_MESSAGE DEEPEST",
    "A request's body": "teatro.web.app LARGEST_BODY",
    "A body with no token": "teatro.web.app LARGEST_PUBLIC_BODY",
    "A message between": f"{CORE}.messages.broker LARGEST_MESSAGE",
    "A frame over ssh": "teatro.remote.ways LARGEST_FRAME",
    "A worker's snapshot": f"{EXECUTOR}.remote.snapshot LARGEST_PACK {EXECUTOR}.remote.copies LARGEST_PATCH",
}


def figures(cell):
    found = re.findall(rf"(\d[\d,.]*)(?: ({'|'.join(UNITS)}))?", cell)
    return [float(number.replace(",", "")) * UNITS.get(unit, 1) for number, unit in found]


def constants(source):
    for word in source.split():
        if not word.isupper():
            module = word
        else:
            yield pkgutil.resolve_name(f"{module}:{word}")


def test_each_figure_of_the_table_is_a_constant_of_the_code():
    rows = re.findall(r"(?m)^\| (.+?) \| ([^|]*\d[^|]*) \|", PAGE.read_text().partition("\n## ")[0])
    stated = {next((start for start in SOURCES if name.startswith(start)), name): figures(cell) for name, cell in rows}
    assert len(stated) == len(rows)
    assert stated == {start: list(constants(source)) for start, source in SOURCES.items()}


def test_a_calls_arguments_may_be_longer_than_a_goal_and_have_a_limit_of_their_own(stage):
    with stage.client() as client:
        assert (
            client.call("write_file", {"path": "a", "content": ("a " * 49 + "a\n") * 12_000}, yolo=True).status
            == "done"
        )
        with pytest.raises(UsageError, match="arguments are past the limit of 4,000,000"):
            client.call("write_file", {"path": "b", "content": "a" * 4_000_000}, yolo=True)
    assert [path.stat().st_size for path in stage.project.glob("[ab]")] == [1_200_000]
