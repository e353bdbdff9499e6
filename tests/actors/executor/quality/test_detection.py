from types import SimpleNamespace

import pytest

from teatro_actors.executor.quality.choice import Chooser
from teatro_core.messages.features import Features
from teatro_core.messages.tasks import TaskOptions

PYPROJECT = "[tool.ruff]\n[tool.mypy]\nfiles = ['a']\n[tool.pytest.ini_options]\n"
SCRIPTS = '{"scripts": {"test": "vitest", "type-check": "tsc"}}\n'


def chooser(root, files, save=str.encode, **checks):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(save(content))
    options = TaskOptions(project=str(root), folder=str(root), models=(), features=Features(checks=checks))
    return Chooser(SimpleNamespace(options=options, exports={}, environment={}))


def as_on_windows(text):
    return text.replace("\n", "\r\n").encode("utf-8-sig")


@pytest.mark.parametrize("save", [str.encode, as_on_windows])
@pytest.mark.parametrize(
    ("files", "commands"),
    [
        (
            {"pyproject.toml": PYPROJECT, "uv.lock": ""},
            ["uv run ruff check --no-fix --output-format concise", "uv run mypy", "uv run python3 -m pytest -q"],
        ),
        ({"setup.cfg": "[flake8]\n[mypy]\n", "poetry.lock": ""}, ["poetry run flake8", "poetry run mypy ."]),
        ({"package.json": SCRIPTS, "pnpm-lock.yaml": ""}, ["pnpm run type-check", "pnpm run test"]),
        ({"package.json": '{"packageManager": "yarn@4", "scripts": {"lint": "x"}}'}, ["yarn run lint"]),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, []),
        ({"package.json": "{"}, ["npm run test"]),
        ({"go.mod": "", "Makefile": "test: all\n\tx\nlint:=1\n"}, ["go vet ./...", "make test"]),
        ({"Cargo.toml": "[package]\n"}, ["cargo check --all-targets", "cargo test --no-fail-fast"]),
        ({"a.py": "", "node_modules/x/package.json": SCRIPTS}, []),
    ],
)
def test_commands_are_read_from_the_manifests(tmp_path, files, commands, save):
    assert [check.command for check in chooser(tmp_path, files, save).everything()] == commands


def test_each_kind_comes_from_the_nearest_package_unless_it_is_set(tmp_path):
    files = {"package.json": '{"scripts": {"lint": "x", "test": "y"}}', "bun.lock": "", "web/package.json": SCRIPTS}
    checks = chooser(tmp_path, files, typecheck="./types").for_changes([f"{tmp_path}/web/gone/a.ts"])
    assert [check.label(str(tmp_path)) for check in checks] == ["`bun run lint`", "`./types`", "`bun run test` in web"]
