import asyncio
import os
import shutil
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from teatro_core.messages.policy import READ_PATHS, Policy, Rule
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.linear_regex import BadRegexError, compile_linear
from tests.actors.executor.files.file_tools import FileTools
from tests.support.fuzzing import quick


@pytest.fixture(params=["rg", "git", "walk"])
def tools(request, tmp_path):
    """A project whose PATH holds only the programs under test."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in set(request.param.split("+")) - {"walk"}:
        os.symlink(shutil.which(name) or pytest.skip(f"{name} is not installed"), folder / name)
    return FileTools(tmp_path, path=folder, policy=Policy(hidden=("*.private",)))


def paths_in(answer):
    return [line for line in answer.splitlines() if not line.startswith(("[Ignored", "[There", "No match"))]


def test_lines_that_need_approval_are_found_only_by_a_search_that_needed_it(tmp_path):
    tools = FileTools(tmp_path, policy=Policy(rules=(Rule(tool=READ_PATHS, action="require", pattern="./hr/**"),)))
    tools.put("hr/pay.txt", "salary 1\n")
    tools.put("open.txt", "salary 2\n")
    found = tools.call("grep", pattern="salary")
    assert "salary 2" in found and "salary 1" not in found and "need approval" in found
    assert "salary 1" in tools.call("grep", pattern="salary", path="hr/pay.txt")
    assert "hr/pay.txt" in tools.call("glob", pattern="**/*.txt")


def make_repository(tools):
    git = FileTools(tools.root).git
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git("init")
    return git


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("*.py", [".hid/e.py", "a.py", "src/b.py", "src/deep/c.py"]),
        ("./*.py", ["a.py"]),
        ("src/*.py", ["src/b.py"]),
        ("src/**", ["src/b.py", "src/d.js", "src/deep/c.py"]),
        ("**/*.{js,txt}", ["src/d.js", "é [1].txt"]),
        ("{src/deep,.hid}/*", [".hid/e.py", "src/deep/c.py"]),
        ("[!ab].py", [".hid/e.py", "src/deep/c.py"]),
        ("? \\[1\\].*", ["é [1].txt"]),
        ("? ???.txt", ["é [1].txt"]),
        ("**/deep/*.py", ["src/deep/c.py"]),
        ("s*/**", ["src/b.py", "src/d.js", "src/deep/c.py"]),
        ("**/src/**/*.{py,js}", ["src/b.py", "src/d.js", "src/deep/c.py"]),
        ("*/d*p/?.py", ["src/deep/c.py"]),
        ("**/.hid/*", [".hid/e.py"]),
        ("!*.py", ["src/d.js", "é [1].txt"]),
    ],
)
def test_globs(tools, pattern, found):
    for name in ("a.py", "src/b.py", "src/deep/c.py", "src/d.js", ".hid/e.py", "é [1].txt"):
        tools.put(name, "x\n")
    assert tools.call("glob", pattern=pattern).splitlines() == found
    assert tools.call("grep", pattern="x", glob=pattern, files_only=True).splitlines() == found


def test_grep_with_context_case_and_every_kind_of_file(tools):
    tools.put("a", "one\nNeedle\nthree\nfour\nfive\nneedle")
    tools.put("crlf", "\ufeffneedle\r\n")
    tools.put("latin", b"caf\xe9\nneedle\n")
    tools.put("wide", "needle\n".encode("utf-16"))
    tools.put("binary", b"needle\n\0")
    assert tools.call("grep", pattern="^needle$", ignore_case=True, context=1) == (
        "a\n1|one\n2|Needle\n3|three\n5|five\n6|needle\ncrlf\n1|needle\nlatin\n1|caf\ufffd\n2|needle\nwide\n1|needle\n"
    )
    assert tools.call("grep", pattern="Needle", path="a") == "a\n2|Needle\n"
    assert tools.call("grep", pattern="--absent").startswith("No match")
    assert "not valid" in tools.refusal("grep", pattern="(")


def test_a_file_that_turns_binary_late_does_not_hide_other_matches(tools):
    for name in "abcd":
        tools.put(name, b"needle\n" + b"filler\n" * 30_000 + b"\0")
    assert tools.call("grep", pattern="needle") == "".join(f"{name}\n1|needle\n" for name in "abcd")


def test_a_match_in_a_huge_line_is_shown_with_what_surrounds_it(tools):
    tools.put("bundle.js", "first\n" + "x;" * 500_000 + "needle" + "y;" * 250_000)
    answer = tools.call("grep", pattern="needle")
    assert len(answer) < 700 and "x;needley;" in answer and "line cut" in answer and "\n2|" in answer


def test_results_stop_at_their_limit_and_say_so(tools):
    tools.put("many", "needle\n" * 5000)
    *lines, note = tools.call("grep", pattern="needle").splitlines()
    assert len(lines) == 251 and "more matches" in note
    for number in range(510):
        tools.put(f"d/{number}", "")
    *lines, note = tools.call("glob", pattern="*").splitlines()
    assert len(lines) == 500 and "more matches" in note


def test_links_hidden_files_pipes_and_the_home_are_left_out(tools):
    for name in ("a", "b.private", "../outside/c", "../home/keys.json"):
        tools.put(name, "needle\n")
    os.symlink("../outside", tools.project / "folder")
    os.symlink("../outside/c", tools.project / "file")
    os.mkfifo(tools.project / "pipe")
    assert tools.call("glob", pattern="*") == "a\n"
    assert tools.call("grep", pattern="needle") == "a\n1|needle\n"
    assert tools.call("glob", pattern="folder/*").startswith("No match")
    assert "stays below" in tools.refusal("glob", pattern="../outside/*")
    assert "keys.json" not in tools.call("grep", pattern="needle", path="..")


@pytest.mark.parametrize("tools", ["rg", "git", "rg+git"], indirect=True)
def test_ignored_files_are_searched_only_when_named_and_git_runs_nothing(tools):
    git = make_repository(tools)
    for name in ("src/a.js", "src/b.log", "build/c.js", "nested/d.js"):
        tools.put(name, "needle\n")
    tools.put(".gitignore", "build/\n*.log\n")
    git("init", "nested")
    git("config", "core.fsmonitor", f": > {tools.root}/ran")
    assert paths_in(tools.call("glob", pattern="*")) == [".gitignore", "nested/d.js", "src/a.js"]
    assert tools.call("glob", pattern="*.log").startswith("No match")
    assert paths_in(tools.call("glob", pattern="*", path="src")) == ["src/a.js"]
    assert tools.call("glob", pattern="**/src/*.log").startswith("No match")
    assert paths_in(tools.call("glob", pattern="**/src/*")) == ["src/a.js"]
    assert tools.call("grep", pattern="needle", glob="**/build/*.js").startswith("No match")
    assert tools.call("glob", pattern="build/*.js") == "build/c.js\n"
    assert tools.call("grep", pattern="needle", path="src/b.log") == "src/b.log\n1|needle\n"
    assert not (tools.root / "ran").exists()


def test_a_ripgrep_in_the_project_is_never_run(tmp_path):
    tools = FileTools(tmp_path, path=f"{tmp_path}/project/bin:bin")
    tools.put("bin/rg", f"#!/bin/sh\n: > {tmp_path}/ran\n").chmod(0o755)
    assert tools.call("glob", pattern="*") == "bin/rg\n"
    assert not (tmp_path / "ran").exists()


def test_a_killed_ripgrep_is_not_blamed_on_the_pattern(tmp_path):
    tools = FileTools(tmp_path, path=tmp_path)
    tools.put("../rg", "#!/bin/sh\nkill -KILL $$\n").chmod(0o755)
    with pytest.raises(TeatroError, match="rg was killed by signal 9"):
        tools.call("grep", pattern="needle")


def test_cancelling_a_search_kills_its_program(tmp_path):
    tools = FileTools(tmp_path, path=tmp_path)
    os.mkfifo(tmp_path / "started")
    program = f"import os, signal\nwith open('{tmp_path}/started', 'w') as f: f.write(str(os.getpid()))\nsignal.pause()"
    tools.put("../rg", f"#!{sys.executable}\n{program}\n").chmod(0o755)

    async def cancel():
        search = asyncio.ensure_future(tools.start("grep", {"pattern": "x"}))
        pid = int(await asyncio.to_thread((tmp_path / "started").read_text))
        search.cancel()
        return pid

    assert not psutil.pid_exists(asyncio.run(cancel()))


def test_grep_counts_lines_and_filters_by_type(tools):
    for name in ("a.py", "src/b.pyi", "src/c.ts", "d.toml"):
        tools.put(name, "x x\r\ny\r\n" * (1 + name.startswith("a")))
    tools.put("binary.py", b"x\n\0")
    assert tools.call("grep", pattern="x$", count=True) == "a.py: 2\nd.toml: 1\nsrc/b.pyi: 1\nsrc/c.ts: 1\n"
    assert tools.call("grep", pattern="x", count=True, path="a.py") == "a.py: 2\n"
    assert tools.call("grep", pattern="x", type="Python", files_only=True) == "a.py\nsrc/b.pyi\n"
    assert tools.call("grep", pattern="y", type="py", glob="b*") == "src/b.pyi\n2|y\n"
    assert tools.call("grep", pattern="y", type=".toml") == "d.toml\n2|y\n"
    assert "The type stands for .cobol." in tools.call("grep", pattern="y", type="cobol")
    assert "use glob" in tools.refusal("grep", pattern="y", type="py,ts")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_multiline_match_shows_each_line_once(tools, ending):
    tools.put("a", "\ufeffone\nf(\n  x\n) f(\n)\nsix\nseven\n".replace("\n", ending))
    tools.put("a.private", "f(\n)\n")
    call = {"pattern": r"f\(\n.*?\)", "multiline": True}
    assert tools.call("grep", **call) == "a\n2|f(\n3|  x\n4|) f(\n5|)\n"
    assert tools.call("grep", **call, count=True) == "a: 4\n"
    assert tools.call("grep", **call, files_only=True) == "a\n"
    assert tools.call("grep", pattern="^six\n", multiline=True, context=1) == "a\n5|)\n6|six\n7|seven\n"
    assert "without multiline" in tools.refusal("grep", pattern="six\nseven")


@pytest.mark.parametrize("tools", ["rg"], indirect=True)
def test_an_escaped_line_break_names_multiline(tools):
    tools.put("a", "six\nseven\n")
    assert "set multiline" in tools.refusal("grep", pattern=r"six\nseven")


def search(tools, glob="*", **arguments):
    """The files that each kind of search covers, on which all must agree."""
    listed = paths_in(tools.call("glob", pattern=glob, **arguments))
    listed = [path for path in listed if not path.endswith((".gitignore", ".gitmodules"))]
    arguments |= {"pattern": "needle", "glob": glob}
    assert paths_in(tools.call("grep", files_only=True, **arguments)) == listed
    assert paths_in(tools.call("grep", count=True, **arguments)) == [f"{path}: 1" for path in listed]
    assert paths_in(tools.call("grep", **arguments))[::2] == listed
    return listed


@pytest.mark.parametrize("tools", ["rg+git", "git", "rg"], indirect=True)
def test_a_named_folder_is_searched_whatever_ignores_it(tools):
    make_repository(tools)
    for name in ("env/lib/a.py", "vendor/x/dist/b.js", "src/c.log", "src/d.py"):
        tools.put(name, "needle\n")
    tools.put("env/.gitignore", "*\n")
    tools.put(".gitignore", "vendor/\ndist/\n*.log\n")
    assert (
        search(tools, path="env/lib") == search(tools, path="env") == search(tools, "env/**/*.py") == ["env/lib/a.py"]
    )
    assert search(tools, path="vendor/x") == ["vendor/x/dist/b.js"]
    assert search(tools, "src/c.log") == ["src/c.log"]
    assert search(tools, path="src") == ["src/d.py"]
    assert tools.call("list_directory", path="env/lib") == "a.py"


@pytest.mark.parametrize("tools", ["rg+git", "git"], indirect=True)
def test_tracked_files_are_searched_and_what_is_left_out_is_named(tools):
    git = make_repository(tools)
    tracked = ["build/kept.js", "deps/sub/a.log", "inner/b.log", "kept.log"]
    for name in (*tracked, "build/out.js", "cache/c", "new.log", "gone.log", "door/d.log", "../d.log", "key.private"):
        tools.put(name, "needle\n")
    tools.put(".gitignore", "build/\ncache/\n*.log\n*.private\n")
    tools.put(".gitmodules", "")
    for repository, name in (("deps/sub", "a.log"), ("inner", "b.log")):
        tools.put(f"{repository}/.gitignore", "*.log\n")
        git("init", repository)
        git("-C", repository, "add", "-f", name)
    git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},deps/sub")
    git("add", "-f", "build/kept.js", "kept.log", "gone.log", "door/d.log")
    os.unlink(tools.project / "gone.log")
    shutil.rmtree(tools.project / "door")
    os.symlink("..", tools.project / "door")
    git("config", "core.fsmonitor", f": > {tools.root}/ran")
    assert search(tools) == tracked
    assert search(tools, "**/sub/*.log") == ["deps/sub/a.log"] and search(tools, "b*d/*.js") == ["build/kept.js"]
    assert tools.call("grep", pattern="needle").endswith("`path`: cache/, new.log and the like.]\n")
    assert tools.call("grep", pattern="needle", path="deps/sub").endswith(
        "[Ignored files are searched only as `path`.]\n"
    )
    assert tools.call("glob", pattern="out.*").endswith("`path`: cache/, build/out.js and the like.]\n")
    assert not (tools.root / "ran").exists()


@pytest.mark.parametrize("tools", ["rg", "walk"], indirect=True)
@pytest.mark.parametrize(
    ("glob", "path"),
    [
        ("app/[id]/**", "app/[id]/page.tsx"),
        ("app/[id].tsx", "app/[id].tsx"),
        ("**/[user-id]/*", "app/[user-id]/a"),
        ("**/[[...slug]].*", "app/[[...slug]].tsx"),
        ("**/{{name}}.py", "app/{{name}}.py"),
        ("!notes.md", "!notes.md"),
    ],
)
def test_a_name_that_exists_is_taken_literally(tools, glob, path):
    for name in (path, "app/i/page.tsx", "app/d.tsx"):
        tools.put(name, "needle\n")
    assert search(tools, glob) == [path]


@pytest.mark.parametrize("tools", ["rg", "walk"], indirect=True)
def test_a_search_that_is_cut_shows_the_first_paths(tools):
    names = sorted(f"{number % 7}/{number}" for number in range(520))
    for name in reversed(names):
        tools.put(name, "needle\n")
    assert paths_in(tools.call("glob", pattern="*")) == names[:500]
    assert paths_in(tools.call("grep", pattern="needle", files_only=True)) == names[:500]
    assert paths_in(tools.call("grep", pattern="needle", count=True)) == [f"{name}: 1" for name in names[:500]]
    assert paths_in(tools.call("grep", pattern="needle"))[::2] == names[:250]


@pytest.mark.parametrize("tools", ["rg", "walk"], indirect=True)
def test_classes_cover_every_script(tools):
    lines = ["été", "速度", "٣", "a\u00a0b", "\\w", "répété"]
    tools.put("a", "\n".join(lines) + "\n")
    expected = {
        r"^\w{2,3}$": "12",
        r"^\d$": "3",
        r"a\sb": "4",
        r"^[^\w]": "5",
        r"\W": "45",
        r"^[][:digit:]\d]$": "3",
        r"\\w": "5",
        r"\bété\b": "1",
        r"\w{200}": "",
    }
    for pattern, numbers in expected.items():
        assert "".join(line[0] for line in paths_in(tools.call("grep", pattern=pattern))[1:]) == numbers, pattern


@pytest.mark.parametrize("tools", ["rg+git", "git"], indirect=True)
def test_staged_files_are_found_as_they_will_be_on_disk(tools):
    git = make_repository(tools)
    tools.put(".gitignore", "build/\n*.log\n")
    tools.put("b.txt", "needle\n")
    tools.put("kept.log", "old\n")
    git("add", "-f", "kept.log")
    tools.workspace.staged = True
    tools.edit("kept.log", "old", "needle")
    for name in ("a.txt", "c.txt", "new.log", "build/d.txt"):
        tools.call("write_file", path=name, content="needle\n")
    assert search(tools) == ["a.txt", "b.txt", "c.txt", "kept.log"]
    assert search(tools, path="build") == ["build/d.txt"]
    assert tools.call("grep", pattern="needle").endswith("`path`: new.log, build/d.txt and the like.]\n")


@quick(150)
@given(st.lists(st.sampled_from([*"[]^a-.+|", "\\w", "\\W", "\\d", "\\s", "\\\\", "\\]", "[:alpha:]"]), max_size=6))
def test_unicode_classes_leave_a_patterns_meaning_for_ascii(tokens):
    from teatro_actors.executor.files.patterns import with_unicode_classes

    source = "".join(tokens)
    try:
        plain = compile_linear(source)
    except BadRegexError:
        return
    wide = compile_linear(with_unicode_classes(source, multiline=False))
    for line in ("a", "w", "1", " ", "\\", "]", "^", "-", ".", "_", "a 1", "\\w", "[a]"):
        assert bool(plain.search(line)) == bool(wide.search(line)), line
