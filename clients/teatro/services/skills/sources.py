"""Turns what the user names (a path, a git URL, a catalogue entry) into the files of skills or plugins."""

import os
import re
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import unquote

from msgspec import Struct

from teatro.services.skills.repository import Repository
from teatro_core.runtime.errors import NotFoundError, UsageError
from teatro_lib.skills.document import MAX_DOCUMENT_SIZE, parse, read_file
from teatro_lib.skills.places import MAIN_FILE, MAX_ENTRIES, main_file

MAX_SKILL_SIZE = 20_000_000
MAX_FILES = 1000
MAX_SEARCHED = 100_000
CLUTTER = (".git", ".DS_Store", "__pycache__", "node_modules", ".venv")
CATALOGUE_ENTRY = r"(?a)(\w[\w-]*/\w[\w.-]*)(?:@(.+))?"


class Source(Struct, frozen=True, omit_defaults=True):
    """`address` is a git URL or an absolute path. `inside` is a folder or file below it."""

    address: str
    ref: str = ""
    inside: str = ""

    def __str__(self) -> str:
        return self.address + (f"#{self.ref}" if self.ref else "")


class File(NamedTuple):
    data: bytes
    executable: bool


class Package(Struct, frozen=True):
    """One skill. `source` leads straight to it. `left_out` are its links, submodules and hidden files."""

    name: str
    source: Source
    files: dict[str, File]
    left_out: list[str]


def parse_source(text: str, folder: str) -> tuple[Source, str]:
    """Returns the source, and the skill that `owner/repo@skill` names."""
    if not text.strip() or not text.isprintable():
        raise UsageError("Give a path, a git URL or owner/repo@name.")
    if os.path.exists(path := os.path.join(folder, os.path.expanduser(text))):
        path = os.path.realpath(path)
        return Source(os.path.dirname(path) if _is_main(path) else path), ""
    if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", text):
        raise UsageError("The address holds credentials, which would be saved. Use git's credential helper or SSH.")
    if page := re.fullmatch(r"(https://github\.com/[^/]+/[^/]+)/(?:tree|blob)/([^/]+)/?([^?#]*)([?#].*)?", text):
        return Source(page[1], unquote(page[2]), unquote(page[3]).strip("/")), ""
    address, _, ref = text.partition("#")
    if re.match(r"(https|ssh)://\w|file:///|\w[\w.-]*@\w[\w.-]*:(?!:)", address):
        return Source(address, ref), ""
    if entry := re.fullmatch(CATALOGUE_ENTRY, address):
        return Source(f"https://github.com/{entry[1]}", ref), entry[2] or ""
    if "://" in text or "::" in text:
        raise UsageError("A repository is fetched only over https://, ssh:// and file://.")
    raise NotFoundError(f"There is no file or folder {text}. Give a path, a git URL or owner/repo@name.")


def slug(name: str) -> str:
    """Returns a name that serves as a folder and as a key in the settings."""
    return re.sub(r"\W+", "-", name.lower()).strip("-")[:64]


@contextmanager
def opened(source: Source, variables: Mapping[str, str], clutter: Sequence[str] = CLUTTER) -> Iterator["Tree"]:
    """In a local folder, the names in `clutter` are passed over."""
    if not source.address.startswith("/"):
        with tempfile.TemporaryDirectory(prefix="teatro-skill-") as scratch:
            repository = Repository(source.address, source.ref, scratch, variables)
            yield Tree(source, repository.files(), repository.contents)
    else:
        yield Tree(
            source, _local_files(source.address, clutter), lambda paths: [read_file(p, MAX_SKILL_SIZE) for p in paths]
        )


class Tree:
    """The files of a source. Each path has a mode, a size and the key by which `contents` gives its bytes."""

    def __init__(
        self, source: Source, files: dict[str, tuple[int, int, str]], contents: Callable[[Sequence[str]], list[bytes]]
    ) -> None:
        self.source, self.files, self.contents = source, files, contents

    def skills(self, inside: str) -> dict[str, str]:
        """Finds each skill's main file at or below a path, by name. Of two with one name, the shallower wins."""
        regular = {path: size for path, (mode, size, _) in self.files.items() if stat.S_ISREG(mode)}
        if inside in regular or (len(regular) == 1 and os.path.isfile(self.source.address)):
            mains = [path for path in ([inside] if inside else regular) if path.lower().endswith(".md")]
        else:
            below = (path for path in regular if not inside or path.startswith(inside + "/"))
            mains = sorted((path for path in below if _is_main(path)), key=lambda path: (path.count("/"), path))
        if len(mains) > MAX_ENTRIES:
            raise UsageError(f"{self.source} holds more than {MAX_ENTRIES:,} skills. Name the folder of one.")
        small = [path for path in mains if regular[path] <= MAX_DOCUMENT_SIZE]
        texts = dict(zip(small, self.contents([self.files[path][2] for path in small]), strict=True))
        found: dict[str, str] = {}
        for path in mains:
            found.setdefault(self._name(path, texts.get(path, b"")), path)
        return found

    def package(self, name: str, main: str) -> Package:
        if not stat.S_ISREG(self.files.get(main, (0,))[0]):
            raise NotFoundError(f"{self.source} no longer has {main}. Install {name} again, or remove it.")
        if self.files[main][1] > MAX_DOCUMENT_SIZE:
            raise UsageError(f"{main} in {self.source} is larger than the limit of {MAX_DOCUMENT_SIZE:,} bytes.")
        kept, left_out = {MAIN_FILE: self.files[main]}, []
        prefix = main[: main.rfind("/") + 1]
        for path, facts in self.files.items() if _is_main(main) else ():
            if not path.startswith(prefix) or path == main:
                continue
            relative = path.removeprefix(prefix)
            is_plain = all(part and part[0] != "." and part not in CLUTTER for part in relative.split("/"))
            if is_plain and relative.isprintable() and stat.S_ISREG(facts[0]) and not main_file([relative]):
                kept[relative] = facts
            else:
                left_out.append(relative.encode(errors="replace").decode())
        if len(kept) > MAX_FILES or sum(size for _, size, _ in kept.values()) > MAX_SKILL_SIZE:
            raise UsageError(
                f"The skill {name} is past the limit of {MAX_FILES:,} files or {MAX_SKILL_SIZE // 10**6} MB. "
                "Copy the files that it needs to a folder, and install that."
            )
        contents = self.contents([key for _, _, key in kept.values()])
        files = {path: File(data, bool(kept[path][0] & 0o100)) for path, data in zip(kept, contents, strict=True)}
        parse(files[MAIN_FILE].data, f"{main} in {self.source}")
        return Package(name, Source(self.source.address, self.source.ref, main), files, left_out)

    def _name(self, main: str, text: bytes) -> str:
        """The catalogue knows a skill by the name in its front matter."""
        declared = parse(text.decode(errors="ignore").replace("\0", "").encode(), main).field("name")
        address = self.source.address
        whole = address if os.path.isfile(address) else f"{address.rstrip('/').removesuffix('.git')}/{main}"
        *_, folder, file = whole.split("/")
        return slug(declared) or slug(folder if _is_main(file) else file[:-3]) or "skill"


def write_files(files: Mapping[str, File], folder: str) -> None:
    for relative, (data, executable) in files.items():
        path = os.path.join(folder, relative)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666), "wb") as file:
            file.write(data)


def _is_main(path: str) -> bool:
    return bool(main_file([os.path.basename(path)]))


def _local_files(address: str, clutter: Sequence[str]) -> dict[str, tuple[int, int, str]]:
    """No link is followed."""
    found = {}
    try:
        if not os.path.isdir(address):
            status = os.stat(address)
            return {os.path.basename(address): (status.st_mode, status.st_size, address)}
        waiting = [""]
        while waiting:
            prefix = waiting.pop()
            for entry in list(os.scandir(os.path.join(address, prefix))):
                if entry.name not in clutter and entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")
                elif entry.name not in clutter:
                    status = entry.stat(follow_symlinks=False)
                    found[prefix + entry.name] = status.st_mode, status.st_size, entry.path
            if len(found) > MAX_SEARCHED:
                raise UsageError(f"{address} holds more than {MAX_SEARCHED:,} files. Name a folder inside it.")
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return found
