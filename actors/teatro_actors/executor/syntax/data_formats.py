"""Checks JSON, TOML and YAML. Each check returns the first error's line and message."""

import re
import time
from collections.abc import Callable

from teatro_actors.executor.syntax.parsing import MAX_SECONDS

Error = tuple[int, str]

# The programs that read these files allow comments and trailing commas.
_LENIENT_JSON = r"(?:[jt]sconfig[^/]*|devcontainer|\.eslintrc|deno|biome|turbo|\.(?:vscode|zed)/[^/]*)\.json$"


def _check_json(path: str, text: str) -> Error | None:
    import json

    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        has_comments = re.search(r"^[ \t]*/[/*]", text, re.MULTILINE)
        if not text.strip() or ((has_comments or re.search(_LENIENT_JSON, path)) and _is_json5(text)):
            return None
        return error.lineno, error.msg.removesuffix(" at")
    except (RecursionError, ValueError):
        pass
    return None


def _is_json5(text: str) -> bool:
    import pyjson5

    try:
        pyjson5.decode(text)
    except pyjson5.Json5Exception:
        return False
    return True


def _check_toml(path: str, text: str) -> Error | None:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        message, _, place = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", place)  # Before Python 3.14 the error has no field for it.
        return int(line[1]) if line else text.rstrip().count("\n") + 1, message
    except (RecursionError, ValueError):
        pass
    return None


def _check_yaml(path: str, text: str) -> Error | None:
    import yaml

    if re.search(r"(?<!\$)\{\{|\{%|<%", text):  # A template is YAML only once it is filled in.
        return None
    deadline = time.thread_time() + MAX_SECONDS
    try:
        for _ in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            if time.thread_time() > deadline:
                break
    except yaml.MarkedYAMLError as error:
        return error.problem_mark.line + 1 if error.problem_mark else 1, error.problem or "invalid syntax"
    except yaml.YAMLError:
        pass
    return None


CHECKS: dict[str, Callable[[str, str], Error | None]] = {
    ".json": _check_json,
    ".toml": _check_toml,
    ".yaml": _check_yaml,
    ".yml": _check_yaml,
}
