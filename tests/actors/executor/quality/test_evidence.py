"""A task is done only on evidence, and gathering it leaves the user's files alone."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from teatro_lib.sandbox_support import available_mechanism
from tests.actors.executor.quality.steps import last_words, put, write
from tests.support.model import Reply, bash
from tests.support.stage import eventually

PYTHON = f"{sys.executable} -BS"
PRICES = """\
import json, unittest, shop

class Prices(unittest.TestCase):
    def test_total(self):
        self.assertEqual(shop.total(json.load(open("data/prices.json"))), 3)
"""
FIXER = "for f in *.js; do if grep -q '  ' $f; then tr -s ' ' < $f > $f.new; mv $f.new $f; fi; done\n"


def shop(total):
    return f"def total(prices):\n    return {total}\n"


def prices_project(stage, total):
    files = {"Makefile": f"test:\n\t{PYTHON} -m unittest\n", "test_shop.py": PRICES, "shop.py": shop(total)}
    put(stage.project, files | {".gitignore": "data/\n", "data/prices.json": "[1, 2]"})


def statuses(result):
    return [check["status"] for check in result["checks"]]


def test_a_broken_test_that_reads_an_ignored_file_is_new(stage, model):
    prices_project(stage, "sum(prices)")
    model.play(write("shop.py", shop("max(prices)")), "Done.")
    result = stage.json("--yolo", "go", expect=1)
    assert "did not fail before" in last_words(model)
    assert result["checks"] == [{"kind": "test", "command": "make test", "folder": ".", "status": "failed"}]


@pytest.mark.parametrize("total", ["max(prices)", "prices[5]"])
def test_an_old_failure_that_now_fails_in_another_way_is_new(stage, model, total):
    prices_project(stage, "min(prices)")
    model.play(write("shop.py", shop(total)), "Done.")
    stage.run("--yolo", "go", expect=1)
    assert "not in the same way" in last_words(model)


@pytest.mark.parametrize("command", ["echo '[5]' > data/prices.json", "rm data/prices.json"])
def test_damage_to_an_ignored_file_is_not_taken_for_an_old_failure(stage, model, command):
    prices_project(stage, "sum(prices)")
    model.play(bash(f"{command}; echo >> shop.py"), "Done.")
    stage.run("--yolo", "go", expect=1)


def test_a_change_to_the_installed_packages_is_not_taken_for_an_old_failure(stage, model):
    put(stage.project, {"Makefile": "test:\n\t@sh node_modules/tool/run\n", "node_modules/tool/run": "true"})
    model.play(bash("echo 'echo error: broken; false' > node_modules/tool/run; touch a.js"), "Done.")
    stage.run("--yolo", "go", expect=1)


def test_a_removed_package_is_not_taken_for_an_old_failure(stage, model):
    packages = ".venv/lib/python3/site-packages"
    files = {"Makefile": f"test:\n\t@test -d {packages}/tool || (echo error: no tool; false)\n"}
    put(stage.project, files | {".venv/pyvenv.cfg": "", f"{packages}/tool/a.py": "", ".gitignore": ".venv\n"})
    model.play(bash(f"rm -r {packages}/tool; mkdir {packages}/__pycache__; touch a.js"), "Done.")
    stage.run("--yolo", "go", expect=1)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_copy_has_what_a_check_needs_and_a_steady_failure_stays_old(stage, model):
    project = stage.user_home / "work" / stage.project.name
    script = """\
set -e
. ./.env
echo "error: $NAME $(wc -c < big.bin) $(cat gen/a ../beside node_modules/own/name)"
echo "error: $(git log --format=%s) $(git ls-files)"
echo "error: id $(od -An -N6 -tu2 /dev/urandom | tr -d ' ') in $(mktemp -u) under $PWD"
case $PWD in */teatro-copy-*) echo spoiled > gen/a; echo spoiled 2> /dev/null > big.bin;; esac 2> /dev/null || true
exit 1
"""
    files = {
        "Makefile": "test:\n\t@mkdir -p node_modules/.cache; bash run.sh\n",
        "run.sh": script,
        ".gitignore": ".env\n*.bin\ngen\nnode_modules\n",
    }
    put(project, files | {".env": "NAME=shop\n", "gen/a": "made", "../beside": "near", "own/name": "own"})
    (project / "node_modules").mkdir()
    (project / "node_modules/own").symlink_to("../own")
    with open(project / "big.bin", "wb") as file:
        file.truncate(21_000_000)
    git = "git init -q && git add Makefile && git -c user.name=a -c user.email=a@example.com commit -qm first"
    subprocess.run(git, shell=True, cwd=project, check=True)
    model.play(write("a.c", "int a;\n"), "Done.")
    result = stage.json("--yolo", "go", cwd=project)
    assert (statuses(result), len(model.requests)) == (["failed_before"], 2)
    assert ((project / "gen/a").read_text(), (project / "big.bin").stat().st_size) == ("made", 21_000_000)


@pytest.mark.skipif(available_mechanism() != "bubblewrap", reason="needs a sandbox that can hide a file")
def test_a_secret_path_stays_out_of_the_copy(stage, model, tmp_path_factory):
    seen = tmp_path_factory.mktemp("seen") / "contents"
    settings = json.dumps({"sandbox": {"hiddenPaths": [".env"]}})
    makefile = f"test:\n\t@cat .env data.txt >> {seen}; echo error; false\n"
    files = {".gitignore": ".env\ndata.txt\n", ".env": "private\n", "data.txt": "public\n"}
    put(stage.project, files | {"Makefile": makefile, ".teatro/config.json": settings})
    model.play(write("a.c", "int a;\n"), "Done.")
    stage.run("--yolo", "go")
    assert seen.read_text() == "public\n" * 2


def test_a_program_that_is_not_found_is_dated_like_any_failure(stage, model):
    put(stage.project, {".teatro/config.json": '{"quality": {"test": "sh test.sh"}}', "test.sh": "true\n"})
    model.play(write("test.sh", "treu\n"), "Done.")
    stage.run("--yolo", "--trust", "go", expect=1)
    assert "treu" in last_words(model)

    model.play(write("a.c", "int a;\n"), "Done.")
    assert statuses(stage.json("--yolo", "--trust", "go")) == ["skipped"]

    model.play(write("test.sh", "ture\n"), "Done.")
    stage.run("--yolo", "--trust", "go", expect=1)


def test_without_checkpoints_a_commands_changes_are_checked(stage, model):
    put(stage.project, {"Makefile": "test:\n\ttest ! -e a.c\n"})
    model.play(bash("touch a.c"), "Done.")
    stage.run("--yolo", "--memory", "go", expect=1)


def test_the_packages_that_depend_on_a_changed_one_are_checked(stage, model):
    manifests = {
        "core/pyproject.toml": '[project]\nname = "shop_core"\n',
        "api/pyproject.toml": '[project]\nname = "api"\ndependencies = ["shop-core>=1"]\n',
        "api/package.json": '{"name": "@shop/api"}',
        "web/package.json": '{"devDependencies": {"@shop/api": "*"}}',
        "tool/go.mod": "module tool\nreplace example.com/x => ../web\n",
        "apart/package.json": '{"description": "no shop-core here"}',
    }
    makefiles = {f"{os.path.dirname(name)}/Makefile": "test:\n\t@true\nlint:\n\t@true\n" for name in manifests}
    put(stage.project, manifests | makefiles | {"web/Makefile": "test:\n\ttest ! -e ../core/a.py\n"})
    model.play(write("core/a.py", "1\n"), "Done.")
    result = stage.json("--yolo", "go", expect=1)
    assert {check["folder"] for check in result["checks"]} == {"core", "api", "web", "tool"}


@pytest.mark.parametrize("target", ["lint", "test"])
def test_a_check_that_fixes_leaves_the_users_file_alone_and_has_not_passed(stage, model, target):
    put(stage.project, {"Makefile": f"{target}:\n\t@sh fix.sh\n", "fix.sh": FIXER, "mine.js": "a  =  1\n"})
    before = (stage.project / "mine.js").stat()
    model.play(write("new.js", "b  = 2\n"), "Done.", write("new.js", "b = 2\n"), "Tidied.")
    run = stage.run("--yolo", "go")
    assert (stage.project / "mine.js").read_text() == "a  =  1\n"
    assert (stage.project / "mine.js").stat().st_mtime_ns == before.st_mtime_ns
    assert "Only these are new:\nThe check rewrites new.js\nIts" in model.requests[2]["messages"][-1]["content"]
    assert run.stdout == "Tidied.\n"
    assert "would rewrite mine.js" in run.stderr
    assert "Passed" not in run.stderr


def test_a_snapshot_that_a_test_updates_or_removes_is_put_back_and_fails_the_task(stage, model):
    script = "cmp -s value saved.snap || { cp value saved.snap; rm old/unused.snap; rmdir old; }\n"
    files = {"Makefile": "test:\n\t@sh run.sh\n", "run.sh": script, "value": "1\n", "saved.snap": "1\n"}
    put(stage.project, files | {"old/unused.snap": "0\n"})
    model.play(write("value", "2\n"), "Done.")
    stage.run("--yolo", "go", expect=1)
    assert [(stage.project / name).read_text() for name in ("saved.snap", "old/unused.snap")] == ["1\n", "0\n"]


def test_a_module_that_pytest_cannot_import_hides_no_new_failure(stage, model):
    prices_project(stage, "sum(prices)")
    makefile = f"test:\n\tPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q\n"
    put(stage.project, {"Makefile": makefile, "pytest.ini": "[pytest]\naddopts = -x\n", "test_a.py": "import absent\n"})
    model.play(write("shop.py", shop("max(prices)")), "Done.", write("shop.py", shop("sum(prices) + 0")), "Mended.")
    result = stage.json("--yolo", "go")
    assert (result["final"], statuses(result)) == ("Mended.", ["failed_before"])


def test_a_report_and_the_order_of_a_set_do_not_make_a_failure_new(stage, model):
    script = "import os; open('report.xml', 'w').write(os.urandom(8).hex()); exit(f'error: {set(\"abcdefgh\")}')"
    put(stage.project, {"Makefile": f"test:\n\t@{PYTHON} run.py\n", "run.py": script, "report.xml": "earlier"})
    model.play(write("a.c", "int a;\n"), "Done.")
    assert statuses(stage.json("--yolo", "go")) == ["failed_before"]


def test_the_users_edit_during_a_check_stays(stage, model, tmp_path_factory):
    signals = tmp_path_factory.mktemp("signals")
    script = FIXER + f"touch {signals}/began; until [ -e {signals}/go-on ]; do sleep 0.01; done\n"
    files = {"Makefile": "test:\n\t@sh run.sh\n", "run.sh": script, "notes.txt": "old\n"}
    put(stage.project, files | {"fixed.js": "a  = 1\n", "both.js": "b  = 1\n"})
    model.play(write("a.c", "int a;\n"), "Done.")
    process = stage.start("--yolo", "go")
    eventually((signals / "began").exists)
    put(stage.project, {"notes.txt": "mine\n", "both.js": "b = 2\n", "new.txt": "mine\n"})
    (signals / "go-on").touch()
    told = stage.finish(process, expect=None).stderr
    contents = [(stage.project / name).read_text() for name in ("notes.txt", "both.js", "fixed.js")]
    assert contents == ["mine\n", "b = 2\n", "a  = 1\n"]
    assert "left so: both.js, notes.txt." in told
    stage.run("undo")
    assert [(stage.project / name).exists() for name in ("a.c", "new.txt")] == [False, True]
    assert (stage.project / "notes.txt").read_text() == "mine\n"


def test_a_file_that_the_user_saves_while_a_linter_writes_its_copy_is_linted_again(stage, model, tmp_path_factory):
    signals = tmp_path_factory.mktemp("signals")
    script = f"touch mine.js; cat mine.js >> {signals}/seen; until [ -e {signals}/go-on ]; do sleep 0.01; done\n"
    put(stage.project, {"Makefile": "lint:\n\t@sh run.sh\n", "run.sh": script, "mine.js": "old\n"})
    model.play(write("a.c", "int a;\n"), "Done.")
    process = stage.start("--yolo", "--json", "go")
    eventually(lambda: (signals / "seen").exists() and (signals / "seen").read_text())
    put(stage.project, {"mine.js": "newer\n"})
    saved = (stage.project / "mine.js").stat().st_mtime_ns
    (signals / "go-on").touch()
    assert statuses(json.loads(stage.finish(process).stdout)) == ["passed"]
    assert (signals / "seen").read_text() == "old\nnewer\n"
    assert (stage.project / "mine.js").stat().st_mtime_ns == saved
    stage.run("undo")
    assert ((stage.project / "a.c").exists(), (stage.project / "mine.js").read_text()) == (False, "newer\n")


FAILING = ("bash", {"command": "false"})
ANSWER = ("message", {"type": "result", "text": "All tests pass."})


@pytest.mark.parametrize("calls", [[FAILING, ANSWER], [ANSWER, FAILING], [ANSWER, ("read_file", {"path": "none"})]])
def test_a_result_sent_with_a_call_that_fails_is_not_the_answer(stage, model, calls):
    model.play(Reply(calls=calls), "It failed.")
    run = stage.run("--yolo", "--jsonl", "go")
    events = [json.loads(line) for line in run.stdout.splitlines()]
    assert events[-1]["final"] == "It failed."
    assert "assistant_message" not in [event["type"] for event in events]
    assert len(model.requests[1].results) == 2


def test_a_result_sent_with_calls_that_succeed_ends_the_task(stage, model):
    model.play(bash("false"), Reply(calls=[ANSWER, ("bash", {"command": "touch made"})]))
    assert stage.run("--yolo", "go").stdout == "All tests pass.\n"
    assert (len(model.requests), (stage.project / "made").exists()) == (2, True)


def test_a_program_that_the_machine_lacks_fails_no_task_that_installed_packages(stage, model):
    put(stage.project, {".gitignore": "node_modules\n", "node_modules/tool/run": "true", "package.json": "{}"})
    put(stage.project, {".teatro/config.json": '{"quality": {"lint": "no-such-linter --all"}}'})
    model.play(bash("echo new > node_modules/tool/more; touch a.js"), "Done.")
    result = stage.json("--yolo", "--trust", "--json", "install it")
    assert (result["status"], [check["status"] for check in result["checks"]]) == ("done", ["skipped"])
    assert len(model.requests) == 2
