"""Reads a Markdown file and its front matter, which is often not quite YAML."""

import os
import re
import stat
from contextlib import suppress

import msgspec
from msgspec import Struct

from teatro_core.runtime.errors import UsageError

MAX_DOCUMENT_SIZE = 256_000
MAX_QUOTED_LENGTH = 8_000


class Document(Struct, frozen=True):
    """`fields` are the front matter's top-level keys, in lower case, with their values as written."""

    fields: dict[str, str]
    body: str

    def field(self, key: str) -> str:
        """Returns a value as one line of text, which is empty if the key is missing."""
        value = self.fields.get(key, "").strip()
        if header := re.match(r"[>|][-+\d]{0,2}[ \t]*(#.*)?(\n|$)", value):
            value = value[header.end() :]
        elif value.startswith(('"', "'")) and len(value) <= MAX_QUOTED_LENGTH:
            value = _unquoted(value)
        return " ".join(value.split())

    def items(self, key: str) -> list[str]:
        """Reads a list in either of YAML's forms, or words between commas or spaces. `Bash(git add)` is one item."""
        value = re.sub(r"(?m)(^|\s)#.*", "", self.fields.get(key, ""))
        found = re.findall(r"""[^\s,\[\]"'()]+(?:\([^)]*\))?""", value)
        return [item for item in found if item.strip("-|>")]

    def is_set(self, key: str) -> bool:
        return self.field(key).partition(" #")[0].lower() in ("true", "yes", "on")

    @property
    def description(self) -> str:
        """Gives the front matter's description, or else the body's first line."""
        return self.field("description") or self.body.partition("\n")[0].lstrip("#").strip()


def read_file(path: str, largest: int) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"{path} is not a regular file. Move it away.")
        if status.st_size > largest:
            raise UsageError(f"{path} is larger than the limit of {largest:,} bytes. Split it.")
        with open(path, "rb") as file:
            return file.read(status.st_size)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def read_document(path: str) -> Document:
    return parse(read_file(path, MAX_DOCUMENT_SIZE), path)


def parse(data: bytes, source: str) -> Document:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{source} is not UTF-8 text. Save it as UTF-8.")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").strip().split("\n")
    if lines[0].rstrip() == "---":
        end = next((n for n, line in enumerate(lines) if n and line.rstrip() in ("---", "...")), 0)
        fields = _fields(lines[1:end]) if end else None
        if fields is not None:
            return Document(fields, "\n".join(lines[end + 1 :]).strip())
    return Document({}, "\n".join(lines))


def _fields(lines: list[str]) -> dict[str, str] | None:
    """Parses front matter. Returns None if it is only prose between two horizontal rules."""
    values: dict[str, list[str]] = {}
    current: list[str] | None = None
    margin = ""
    for line in lines:
        if not line.strip() or line.startswith("#"):
            continue
        key = re.match(r"""([ \t]*)["']?([\w.-]+)["']?[ \t]*:(?!//)""", line)
        if key and (current is None or len(key[1]) <= len(margin)):
            margin = key[1]
            current = values[key[2].lower()] = [line[key.end() :]]
        elif current is None:
            return None
        else:
            current.append(line)
    return {key: "\n".join(value) for key, value in values.items()}


def _unquoted(value: str) -> str:
    """Removes YAML quoting. A value that only starts with a quotation is returned as it is."""
    if value[0] == value[-1] and value.count(value[0]) == 2 and "\\" not in value:
        return value[1:-1]  # spares loading YAML, which takes longer than a whole task
    with suppress(msgspec.DecodeError):  # JSON has YAML's usual escapes
        return msgspec.json.decode(value, type=str)
    if re.fullmatch("'(?:[^']|'')*'", value):
        return value[1:-1].replace("''", "'")
    import yaml

    try:
        tokens = list(yaml.scan(value))[1:-1]
    except (yaml.YAMLError, ValueError, OverflowError):
        return value
    if len(tokens) != 1 or not isinstance(tokens[0], yaml.ScalarToken):
        return value
    return str(tokens[0].value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins escaped pairs
