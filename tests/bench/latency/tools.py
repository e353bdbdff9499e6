"""Rows for the model's tools, and for the commands that work on code. A tool's time is that of a whole task."""

import json
import re

from tests.bench.latency.inputs import LAST_LINE
from tests.bench.latency.row import LOCAL, command, route, slash, task, tool
from tests.bench.latency.settings import SERVER
from tests.bench.latency.steps import git, holding, once, writing
from tests.support.model import bash, call

MODULE = "package0/part0_3/module0.py"
NOTE = "work/$n.txt"
CELL = {"cell_type": "code", "id": "a", "metadata": {}, "source": ["x = 1"], "outputs": [], "execution_count": None}
NOTEBOOK = json.dumps({"cells": [CELL], "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
NO_FINDINGS = '{"findings": []}'
# What a tool costs is the same through each interface, so those that take long go through two.
TWO = ("piped", "sdk")

a_note = writing({NOTE: "one\ntwo\n"})
a_change = writing({MODULE: "needle_0 = 1\nCHANGED = $n\n"})
a_commit = [a_note, git(f"add {NOTE}"), git("commit -qm 'Note $n' --untracked-files=no")]
a_branch = [git("switch -qc side$n"), *a_commit, git("switch -q -")]
origin = once(git("clone -q --bare --shared . $outside/origin.git"), git("remote add origin $outside/origin.git"))
allowed = once("safety allow git_push 're:.*' --global", "safety allow git_create_pr 'gh pr' --global")
python = writing({"shop/cart$n.py": "def total_$n(prices: list[int]) -> int:\n    return str(total_$n)\n"})
typescript = writing({"web/cart$n.ts": "export class Cart$n {\n  size = 1;\n}\nexport const tax$n = 2;\n"})


def recall_the_output(request):
    return call("recall", handle=re.search(r"out-\w+", request.results[-1])[0], pattern="request 00000099")


def note_run(machine):
    """The rows on a QA run can be picked without the one that makes it."""
    if not machine.served.get("/v1/qa"):
        machine.model.play(*machine.fill(BROWSER[0].model))
        machine.do([BROWSER[0].cli])
    machine.facts["run"] = machine.served.get("/v1/qa")[0]["id"]


FILES = [
    tool("bash", {"command": "echo said $n"}, "said $n", ", reading"),
    tool("bash", {"command": "echo said $n | tee work-$n.txt"}, "said $n", ", writing"),
    tool("bash", {"command": "cat $file"}, LAST_LINE, ", printing the file"),
    tool("read_file", {"path": "$file"}, "request 00000001"),
    tool("read_file", {"path": "$file", "offset": "$lines"}, LAST_LINE, ", the last line"),
    tool("read_multiple_files", {"paths": [MODULE, "$file"]}, "request 00000001"),
    tool("list_directory", {"depth": 3}, "package0"),
    tool("grep", {"pattern": "needle"}, "needle_0"),
    tool("grep", {"pattern": "needle", "glob": "**/part0_3/*.py"}, "needle_0", " with a file pattern"),
    tool("grep", {"pattern": "last line", "path": "$file"}, LAST_LINE, " in the file"),
    tool("glob", {"pattern": "*.toml"}, "package0/project.toml"),
    tool("write_file", {"path": NOTE, "content": "new $n"}, NOTE, after=[holding(NOTE, "new $n")]),
    tool(
        "edit_file",
        {"path": NOTE, "edits": [{"find": "two", "replace": "three"}]},
        NOTE,
        before=[a_note],
        after=[holding(NOTE, "three")],
    ),
    tool(
        "apply_patch",
        {"patch": f"*** Begin Patch\n*** Update File: {NOTE}\n-two\n+three\n*** End Patch\n"},
        NOTE,
        before=[a_note],
        after=[holding(NOTE, "three")],
    ),
    tool("move_file", {"source": NOTE, "target": "work/$n.md"}, NOTE, before=[a_note], after=[holding(NOTE, None)]),
    tool("delete_file", {"path": NOTE}, NOTE, before=[a_note], after=[holding(NOTE, None)]),
    tool("scaffold_file", {"path": NOTE, "template": MODULE}, NOTE, after=[holding(NOTE, "needle_0")]),
    tool(
        "edit_notebook",
        {"path": "work/$n.ipynb", "action": "replace", "cell_id": "a", "source": "x = 2"},
        "ipynb",
        before=[writing({"work/$n.ipynb": NOTEBOOK})],
        after=[holding("work/$n.ipynb", "x = 2")],
    ),
    task("tool recall", bash("cat $file; seq 20000"), recall_the_output, sent="request 00000099", only=TWO),
]

OTHERS = [
    tool("plan", {"goal": "Aim", "phases": [{"title": "First"}]}, "Plan saved"),
    tool("message", {"type": "info", "text": "Halfway"}, "Delivered"),
    tool("toolbox", {"name": "move_file"}, "overwrite"),
    tool("skills", {"name": "coding"}, r"(?s)\w.{500}"),
    tool("sleep", {"seconds": 0.001}, "(?i)slept|waited"),
    tool("enter_plan_mode", {}, "(?i)plan", only=["terminal", "acp"]),
    task(
        "--dry-run, with one write",
        call("write_file", path=NOTE, content="planned"),
        sent="(?i)staged",
        cli="--dry-run 'Do job $n'",
        only=LOCAL,
    ),
    tool("web_fetch", {"url": "$site/page"}, "# Orders"),
    tool("web_search", {"query": "orders"}, "A found page"),
    tool("run_tests", {}, "test is fine", only=TWO),
    tool("run_lint", {}, "lint is fine", only=TWO),
    tool("run_typecheck", {}, "typecheck is fine", only=TWO),
    *(
        task(
            f"tool subagent_{kind}",
            lambda request, kind=kind: (
                "Nothing found."
                if "You are a subagent" in str(request["messages"][-1])
                else call(f"subagent_{kind}", query="Look")
            ),
            sent="Nothing found",
            only=["piped"] if kind == "general" else (),
        )
        for kind in ("research", "review", "test_investigator", "general")
    ),
    tool(
        "extra__echo",
        {"said": "job $n"},
        'echo: {"said": "job $n"}',
        ", of an MCP server",
        before=[once(f"mcp add extra --global -- {SERVER}")],
    ),
]

GIT = [
    tool("git_status", {}, MODULE, before=[a_change]),
    tool("git_diff", {"paths": [MODULE]}, "CHANGED = $n", before=[a_change]),
    tool("git_log", {}, "Start"),
    tool("git_add", {"paths": [NOTE]}, "", before=[a_note], after=[git(f"ls-files --error-unmatch {NOTE}")], only=TWO),
    tool("git_commit", {"message": "Note $n"}, "Note $n", before=a_commit[:2], only=TWO),
    tool("git_create_branch", {"name": "new$n"}, "new$n", after=[git("rev-parse new$n")], only=TWO),
    tool("git_restore", {"paths": [MODULE]}, "", before=[a_change], after=[holding(MODULE, "VALUE")], only=TWO),
    tool("git_stash", {"action": "push"}, "Saved", before=[a_change], only=TWO),
    tool("git_merge", {"branch": "side$n"}, NOTE, before=a_branch, only=["piped"]),
    tool("git_cherry_pick", {"commits": ["side$n"]}, "Note $n", before=a_branch, only=["piped"]),
    tool("git_push", {}, "origin.git", before=[origin, allowed, git("switch -qc up$n")], only=["piped"]),
    tool("git_create_pr", {"title": "Change"}, "pull/7", before=[origin, allowed], only=["piped"]),
]

CODE = [
    slash("/changes", MODULE, before=[a_change]),
    slash("/diff", "CHANGED = $n", before=[a_change]),
    command(
        "review --no-stdin",
        "No findings in",
        chat="/review",
        model=[NO_FINDINGS],
        sent="CHANGED = $n",
        before=[a_change],
    ),
    slash("/security-review", "No findings in", model=[NO_FINDINGS], sent="CHANGED = $n", before=[a_change]),
    slash("/quality", "(?s)(?i:passed|✓|ok).*typecheck|typecheck.*(?i:passed|✓|ok)", only=["chat"]),
    slash("/preflight", "(?i)preflight passed|patch", before=[a_change], only=["chat"]),
    slash("/ship", "No findings in", model=[NO_FINDINGS], before=[a_change], only=["chat"]),
    slash("/init", "Finished $n", model=["Finished $n"], sent="AGENTS.md"),
    command("refactor split --yes $module", "Finished $n", model=["Finished $n"], sent=MODULE),
    command("watch '*.py' 'Look'", "Watching", stays=True, only=["piped"]),
    command("--worktree 'Do job $n'", "Finished $n", model=["Finished $n"], only=["piped"]),
]

IN_PYTHON = {"before": [python], "needs": "pyright-langserver", "only": ["piped"]}
IN_TYPESCRIPT = {"before": [typescript], "needs": "typescript-language-server", "only": ["piped"]}
LANGUAGE = [
    tool("outline", {"path": "shop/cart$n.py"}, "total_$n", **IN_PYTHON),
    tool("find_definition", {"symbol": "total_$n"}, r"shop/cart$n.py\n1\|", **IN_PYTHON),
    tool("find_references", {"symbol": "total_$n"}, r"\n2\|.*total_$n", **IN_PYTHON),
    tool("read_lints", {"paths": ["shop/cart$n.py"]}, "not assignable", **IN_PYTHON),
    tool("refactor", {"action": "rename", "symbol": "total_$n", "to": "sum_$n"}, "Renamed", **IN_PYTHON),
    command("refactor rename total_$n sum_$n --yes", "Renamed", **IN_PYTHON),
    command(
        "refactor extract web/cart$n.ts Cart$n --yes",
        {"cli": "ICart$n", "chat": "Applied"},
        chat="/refactor extract web/cart$n.ts Cart$n --yes",
        **IN_TYPESCRIPT | {"only": ["piped", "chat"]},
    ),
    command("refactor move tax$n web/cart$n.ts web/tax$n.ts --yes", "Moved", **IN_TYPESCRIPT),
]

BROWSER = [
    command(
        "test-qa 'Look at the shop' --url $site/page",
        "low: A blemish",
        name="test-qa, with each browser tool",
        model=[
            call("qa_start_run", objective="Look"),
            call("browser_start"),
            call("browser_navigate", url="$site/page"),
            call("browser_type", selector="#name", text="Ada"),
            call("browser_click", selector="#go"),
            call("browser_page", action="outline"),
            call("browser_resize", width=800, height=600),
            call("browser_screenshot"),
            call("browser_describe_screenshot"),
            call("browser_console"),
            call("browser_network"),
            call("browser_judge", shows=["Orders"]),
            call("qa_record_finding", title="A blemish", severity="low", steps=["Look"]),
            call("browser_stop"),
            call("qa_finalize_report", summary="Looked."),
            "Finished $n",
        ],
        needs="chromium",
        only=["piped"],
    ),
    route("GET /v1/qa/$run", "A blemish", listing=True, needs="chromium", before=[once(note_run)]),
    route("GET /v1/qa/$run/screenshots/screenshot-1.png", "image/png", needs="chromium", before=[once(note_run)]),
]
