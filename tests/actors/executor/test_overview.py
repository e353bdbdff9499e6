"""The first message says where the model is, and shows what the task names."""

import asyncio
import os
import subprocess
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from teatro_actors.executor.overview import gather, mentions, named_code, tree
from teatro_actors.executor.prepare import wants_overview
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.hooks import Hook
from teatro_core.messages.model import Model
from teatro_core.messages.policy import Policy, Rule
from teatro_core.messages.tasks import Attachment, Prepare, TaskOptions
from teatro_core.runtime.home import Home
from tests.actors.executor.driver import shown
from tests.actors.executor.quality.steps import put
from tests.support.model import Reply, call
from tests.support.samples import github_token

CART = "class Cart:\n    def total(self):\n        return 1\n"
FILLER = "".join(f"def filler_{number}():\n    return {number}\n" for number in range(400))


@pytest.fixture
def project(tmp_path):
    root = tmp_path.resolve() / "shop"
    root.mkdir()
    return root


def git(root, line):
    identity = "-c user.name=t -c user.email=t@example.invalid"
    subprocess.run(line.replace("git ", f"git {identity} "), shell=True, cwd=root, check=True, capture_output=True)


def overview(project, prompt="", piped=b"", **options):
    model = Model(provider="local", name="model", base_url="http://127.0.0.1", context_window=200_000)
    task = TaskOptions(project=str(project), folder=str(project), models=(model,), **options)
    environment = {b"PATH": os.environb[b"PATH"], b"HOME": bytes(project.parent)}
    workspace = Workspace(Home(str(project.parent / "home")), task, environment, "", "task", task.folder, {})
    request = Prepare(task="task", prompt=prompt, attachments=(Attachment(name="", data=piped),))
    return "\n".join(shown(part.text) for part in asyncio.run(gather.gather(request, workspace)))


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(gather, "MAX_SECONDS", 60)


def test_it_has_the_branch_the_changes_the_tree_the_checks_and_python(project):
    put(project, {"src/shop/cart.py": CART, "tests/test_cart.py": "", "pytest.ini": "", ".venv/bin/python3": ""})
    git(project, "git init -b fix-tax && git add src tests pytest.ini && git commit -m one && git mv src/shop src/app")
    assert overview(project, "what is this?").split("\n") == [
        "Git: fix-tax. Uncommitted: A src/app/cart.py, D src/shop/cart.py, ?? .venv/",
        "Files: src/ tests/ .venv/ pytest.ini",
        "src/: app/",
        "src/app/: cart.py",
        "tests/: test_cart.py",
        "Checks: test `.venv/bin/python3 -m pytest -q`",
        "Python: `.venv/bin/python3`",
    ]


def test_nothing_of_the_repository_is_run(project):
    put(project, {"a.txt": "one\n", ".gitattributes": "* filter=own\n"})
    git(project, "git init && git add -A && git commit -m one")
    git(project, "git config filter.own.clean 'touch ran; cat' && git config core.fsmonitor 'touch ran; false'")
    put(project, {"a.txt": "two\n"})
    assert "M a.txt" in overview(project, "fix `a_name` in missing.py")
    assert not (project / "ran").exists()


@pytest.mark.parametrize(
    ("name", "code", "word"),
    [
        ("a.py", "def net_price(x):\n    return x\n", "net_price"),
        ("a.py", "MAX_ITEMS = 3\n", "MAX_ITEMS"),
        ("a.py", "def slugify(x):\n    return x\n", "the slugify function"),
        ("a.go", "func (c *Cart) Total() int {\n\treturn 1\n}\n", "Cart.Total"),
        ("a.rs", "pub fn net_price() -> u8 {\n    1\n}\n", "shop::net_price"),
        ("a.ts", "export const netPrice = (x: number) => x;\n", "netPrice"),
        ("a.js", "class A {\n  netPrice(x) {\n    return x;\n  }\n}\n", "netPrice"),
        ("A.java", "class A {\n  static List<X> total(int a)\n  {\n    return null;\n  }\n}\n", "total()"),
        ("a.c", "static int *\nnet_price(int a,\n  int b)\n{\n  return 0;\n}\n", "net_price"),
        ("a.c", "API(char *) net_price(const char *const a)\n{\n  return 0;\n}\n", "net_price"),
        ("a.rb", "def self.total\n  1\nend\n", "`total`"),
    ],
)
def test_a_named_definition_is_shown(project, name, code, word):
    put(project, {f"lib/{name}": code, "lib/other.py": "print(net_price(1))\n"})
    text = overview(project, f"I think that {word} is wrong")
    assert f"lib/{name} (whole):\n{code}" in text
    assert "print(" not in text


def test_of_a_long_file_the_named_parts_are_shown_with_the_tests_that_mention_them(project):
    test = "def test_total():\n    assert Cart().total() == 1\n"
    other = "class Order:\n    def total(self):\n        return 2\n"
    put(project, {"shop/cart.py": FILLER + CART, "shop/order.py": other, "tests/test_cart.py": FILLER + test})
    text = overview(project, "Cart.total is wrong", b'  File "/build/x/shop/cart.py", line 4, in <module>')
    assert "shop/cart.py (part of 803 lines):\ndef filler_1():\n    return 1\n...\n    def total(self):\n" in text
    assert f"tests/test_cart.py (part of 802 lines):\n{test}" in text
    assert "Tests that mention these: tests/test_cart.py:802" in text
    assert "Order" not in text


def test_it_is_bounded_and_says_what_it_left_out(project):
    put(project, {f"part{number}/long{number}.py": FILLER + "def run_it(): pass\n" for number in range(60)})
    put(project, {f"mid{number}.txt": "a line of text\n" * 300 for number in range(6)})
    text = overview(project, "run_it in " + " ".join(f"mid{number}.txt" for number in range(6)) + " and long7.py")
    assert len(text) < named_code.MAX_SIZE + tree.MAX_SIZE + 2_000
    assert "(and 16 more)" in text
    assert "Too long to show: mid5.txt, 300 lines" in text
    assert "part7/long7.py (part of 801 lines):\ndef run_it(): pass\n" in text
    assert "Too long to show: part8/long8.py, 801 lines, with filler_0:1 filler_1:3" in overview(project, "long8.py")


def test_a_part_that_is_late_is_left_out(project, monkeypatch):
    monkeypatch.setattr(gather, "MAX_SECONDS", 0.01)
    monkeypatch.setattr(tree, "parts", lambda _: threading.Event().wait(0.3))
    assert "Left out, since it took over 0.01 s: the list of files." in overview(project)


def test_secret_paths_and_files_outside_stay_out(project):
    put(project, {"private/plan.py": "def secret_plan(): pass\n", "prod.env": "A=1\n", "../outside.py": "OUT = 1\n"})
    (project / "link.py").symlink_to("../outside.py")
    git(project, "git init")
    prompt = "see secret_plan in private/plan.py, plan.py, prod.env, link.py and ../outside.py"
    text = overview(project, prompt, policy=Policy(hidden=("private",)))
    assert not [word for word in ("private", "plan", "A=1", "OUT") if word in text]


@pytest.mark.parametrize(
    "options",
    [
        {"policy": Policy(rules=(Rule(tool="read_*", action="deny", pattern="cart"),))},
        {"hooks": (Hook(event="beforeTool", command="true", tools=("read_file",)),)},
    ],
)
def test_no_code_is_shown_past_a_rule_or_a_hook_on_reading(project, options):
    put(project, {"cart.py": CART})
    assert "class Cart" not in overview(project, "fix cart.py", **options)


def test_a_small_class_of_tests_is_shown_to_its_end(project):
    tests = "class CartTests:\n    def test_one(self):\n        Cart()\n\n    def test_last(self):\n        pass\n"
    put(project, {"cart.py": CART, "tests/test_cart.py": FILLER + tests + FILLER})
    first = overview(project, "fix the class `Cart`")
    assert "def test_last" in first and "filler_" not in first


def test_when_there_is_none():
    options = TaskOptions(project="/u/p", folder="/u/p", models=(), policy=Policy(home="/u"))
    assert wants_overview(options)
    for change in ({"lean": True}, {"mode": "chat"}, {"omitted_prompts": ("overview",)}, {"folder": "/u"}):
        assert not wants_overview(replace(options, **change))


def test_plain_words_start_no_search():
    prompt = "What is new, e.g. in version 1.2? See https://example.invalid/a_b.html. Then do the work."
    assert mentions.mentions_in(prompt) == ({}, [])


@given(st.text("aB_1./:`( \n#-é", max_size=200))
def test_a_name_is_always_safe_in_a_pattern(prompt):
    found = mentions.mentions_in(prompt)
    assert all(part.isidentifier() for name in found.names for part in name.split("."))
    assert all(path in prompt for path in found.paths)


def test_what_it_shows_is_redacted_counts_as_read_and_is_not_sent_twice(stage, model):
    token = github_token()
    put(stage.project, {"cart.py": f"KEY = '{token}'\n{CART}", "notes.txt": "old\n"})
    stage.run("what is in notes.txt?")
    model.play(
        Reply(
            calls=[
                ("edit_file", {"path": "cart.py", "edits": [{"lines": "4", "replace": "        return 2\n"}]}),
                ("write_file", {"path": "notes.txt", "content": "new\n"}),
                ("message", {"type": "result", "text": "Fixed."}),
            ]
        ),
        call("message", type="result", text="A call failed."),
    )
    assert stage.run("--yolo", "--continue", "fix Cart.total and notes.txt").stdout == "Fixed.\n"
    first, second = (message["content"] for message in model.requests[0]["messages"] if message["role"] == "user")
    assert "Files: cart.py notes.txt" in first and "notes.txt (whole):\n1|old\n" in first
    assert "cart.py (whole):\n1|KEY = '[REDACTED:" in second and "4|        return 1\n" in second
    assert "Files:" not in second and "1|old" not in second
    assert token.encode() not in model.requests[0].body + stage.stored(but=("/secrets.db", "/checkpoints/"))
    assert (stage.project / "cart.py").read_text() == f"KEY = '{token}'\n{CART.replace('1', '2')}"
