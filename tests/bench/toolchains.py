"""Runs everyday toolchains through Teatro with the sandbox off and on, and shows each result that differs.

Run, as a user who is not root: python -m tests.bench.toolchains [--approvals auto] [--show] [CASE...]

A case whose programs are not on PATH is skipped. All packages are stand-ins that this script makes and serves.
"""

import argparse
import contextlib
import functools
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from teatro import events
from tests.bench.toolchain_cases import CASES
from tests.support.model import ModelServer, call
from tests.support.stage import Stage

GIT_SETTINGS = """
[user]
name = Ada
email = ada@example.invalid
[init]
defaultBranch = main
[protocol "file"]
allow = always
"""
DATE = "2020-01-01T00:00:00Z"
# It does what husky's installer does.
HOOK_INSTALLER = """#!/bin/sh
git config core.hooksPath .husky/_ && mkdir -p .husky/_ && echo '*' > .husky/_/.gitignore
printf '#!/bin/sh\\nexec sh .husky/pre-commit\\n' > .husky/_/pre-commit && chmod +x .husky/_/pre-commit
"""


class Registry(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def write_zip(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def write_tar(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content.encode()))


def publish(folder, url):
    """Writes a package for each package manager, in the layout of its registry."""
    import hashlib

    info = "greet-1.0.dist-info"
    wheel = {
        "greet.py": "def main():\n    print('hello')\n",
        f"{info}/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
        f"{info}/RECORD": "",
    }
    write_zip(folder / "pypi/greet/greet-1.0-py3-none-any.whl", wheel)

    hello = "#!/usr/bin/env node\nconsole.log('hello')"
    for name, program in {"greet": hello, "wave": hello, "hooks": HOOK_INSTALLER}.items():
        manifest = {"name": name, "version": "1.0.0", "bin": {name: "main"}}
        write_tar(
            path := folder / f"{name}.tgz", {"package/package.json": json.dumps(manifest), "package/main": program}
        )
        manifest["dist"] = {"tarball": f"{url}/{name}.tgz", "shasum": hashlib.sha1(path.read_bytes()).hexdigest()}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
        write(folder / "npm" / name, json.dumps(listing | {"time": {"1.0.0": DATE}}))

    crate = {
        "greet-1.0.0/Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\nedition = "2021"\n',
        "greet-1.0.0/src/lib.rs": 'pub const WORD: &str = "hello";',
        "greet-1.0.0/src/main.rs": "fn main() {}",
    }
    write_tar(path := folder / "crates/greet/1.0.0/download", crate)
    release = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}}
    write(folder / "cargo/gr/ee/greet", json.dumps(release | {"cksum": hashlib.sha256(path.read_bytes()).hexdigest()}))
    write(folder / "cargo/config.json", json.dumps({"dl": f"{url}/crates"}))

    module, versions = "module example.invalid/greet\n", folder / "go/example.invalid/greet/@v"
    sources = {"go.mod": module, "main.go": 'package main\nfunc main() { println("hello") }\n'}
    write_zip(versions / "v1.0.0.zip", {f"example.invalid/greet@v1.0.0/{name}": text for name, text in sources.items()})
    for name, content in {"list": "v1.0.0\n", "v1.0.0.mod": module, "v1.0.0.info": '{"Version": "v1.0.0"}'}.items():
        write(versions / name, content)

    parent = "<groupId>shop</groupId><artifactId>parent</artifactId><version>1</version><packaging>pom</packaging>"
    write(
        path := folder / "maven/shop/parent/1/parent-1.pom",
        f"<project><modelVersion>4.0.0</modelVersion>{parent}</project>",
    )
    write(path.with_suffix(".pom.sha1"), hashlib.sha1(path.read_bytes()).hexdigest())


def play(case, root, model, url, arguments):
    """Returns what the model read after each step and then what the user sees, and the questions that were asked."""
    user = root / "user"
    stage = Stage(user, user / "shop", model)
    (stage.project / ".git").rmdir()
    (user / ".gitconfig").write_text(GIT_SETTINGS)
    stage.env |= {
        "PATH": os.environ["PATH"],
        "REGISTRY": url,
        "PIP_INDEX_URL": f"{url}/pypi",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "UV_DEFAULT_INDEX": f"{url}/pypi",
        "UV_PYTHON_DOWNLOADS": "never",
        "npm_config_registry": f"{url}/npm",
        "pnpm_config_registry": f"{url}/npm",
        **dict.fromkeys(("npm_config_audit", "npm_config_fund", "npm_config_update_notifier"), "false"),
        "GOPROXY": f"{url}/go",
        "GOSUMDB": "off",
        "GOFLAGS": "-modcacherw",
        "GOCACHE": str(root / "go-cache"),  # Both runs share it, since the standard library takes long to build.
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", os.path.expanduser("~/.rustup")),
        "MAVEN_OPTS": f"-Duser.home={user}",
        **dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), DATE),
        **{name: value.replace("~", str(user)) for name, value in case.variables.items()},
    }

    def as_user(line):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(["bash", "-ec", line], cwd=stage.project, env=stage.env, timeout=300, **pipes)

    try:
        if (prepared := as_user(case.before)).returncode:
            sys.exit(f"The case could not be set up:\n{prepared.stdout}")
        model.play(*(call("bash", command=step, timeout=300) for step in case.steps), "Done.")
        asked = []
        with stage.client() as client:
            session = client.start("Run the steps.", **arguments)
            for event in session:
                if isinstance(event, events.DecisionRequired):
                    asked.append(event.reason)
                    session.approve(event, always=True)
        results = model.requests[-1].results
        if len(results) != len(case.steps):
            sys.exit(f"The task ended after {len(results)} steps:\n{results[-1:]}\n{stage.log}")
        stage.stop()
        return [*results, as_user(case.after).stdout], asked
    finally:
        stage.stop()
        shutil.rmtree(user)


def compare(name, case, outside, inside, shows_all):
    """Prints the differences. Returns whether the case went as it should."""
    is_fine = True
    for step, theirs, ours in zip([*case.steps, f"(the user) {case.after}"], outside, inside, strict=True):
        is_broken = "[Exit code" in theirs
        is_known = case.differs and case.differs in "".join(inside)
        is_fine &= not is_broken and (theirs == ours or bool(is_known))
        if theirs != ours or is_broken or shows_all:
            print(f"  {name}: $ {step.strip()}\n    outside: {theirs!r}")
            print(f"    inside:  {'the same' if ours == theirs else repr(ours)}")
    return is_fine


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--approvals", choices=["auto"], help="run at this level, and not with --yolo")
    parser.add_argument("--show", action="store_true", help="print equal results too")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {', '.join(unknown)}")
    if os.getuid() == 0:
        parser.error("root may do more than a user, and PostgreSQL refuses it. Run this as another user")
    confined = {"approvals": options.approvals} if options.approvals else {"yolo": True}
    failed = []
    with contextlib.ExitStack() as stack:
        # In /tmp, all around the home would be writable.
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=Path.home())))
        model = stack.enter_context(contextlib.closing(ModelServer()))
        handler = functools.partial(Registry, directory=root / "registry")
        registry = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        publish(root / "registry", url := f"http://127.0.0.1:{registry.server_port}")
        for name in options.cases or CASES:
            case = CASES[name]
            if missing := [program for program in case.programs.split() if not shutil.which(program)]:
                print(f"{name}: skipped, for want of {', '.join(missing)}")
                continue
            outside, _ = play(case, root, model, url, {"yolo": True, "sandbox": "off"})
            inside, asked = play(case, root, model, url, confined)
            if not compare(name, case, outside, inside, options.show):
                failed.append(name)
            verdict = "FAILED" if name in failed else "the same" if inside == outside else "differs, and says so"
            print(f"{name}: {verdict}" + "".join(f"\n  asked: {reason}" for reason in asked), flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
