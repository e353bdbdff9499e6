"""Applies git's ignore rules without git, and recognises the folders that tools make."""

import codecs
from functools import lru_cache
from typing import Any

from teatro_core.util.files import read_start
from teatro_core.util.globs import gitignore_regex
from teatro_core.util.linear_regex import options

MAX_RULES_SIZE = 1_000_000
# Outside a repository there is often no rule for these, and they can be made again.
USUALLY_IGNORED = b"node_modules/\n__pycache__/\n.venv/\n"
# Where they are ignored, folders of these names are not copied. Nobody misses a cache, so it is not even named.
CACHES = frozenset(b"__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .cache .parcel-cache .turbo".split())
GENERATED = CACHES | frozenset(
    b"""node_modules bower_components .yarn .pnpm-store .venv venv .tox .nox .eggs site-packages __pypackages__ .pixi
    vendor deps Pods .bundle .terraform .gradle .dart_tool .stack-work .direnv
    build _build .build dist dist-newstyle out target obj .next .nuxt .svelte-kit .output .angular .zig-cache zig-out
    DerivedData cmake-build-debug cmake-build-release coverage htmlcov""".split()
)
# These files mark a folder of any name as a virtual environment, a cache or a build.
GENERATED_MARKERS = (b"pyvenv.cfg", b"conda-meta", b"CACHEDIR.TAG", b"CMakeCache.txt")
# Test runs, compilers and installers write these, and nobody edits them by hand.
BY_PRODUCT_NAMES = CACHES | {b"node_modules", b".venv", b".coverage", b"coverage.xml", b".eslintcache"}
BY_PRODUCT_ENDINGS = (b".pyc", b".o", b".class", b".tsbuildinfo")


def is_by_product(path: bytes) -> bool:
    return path.endswith(BY_PRODUCT_ENDINGS) or any(
        name in BY_PRODUCT_NAMES or name.endswith(b".egg-info") for name in path.split(b"/")
    )


class Rules:
    """Holds one ignore file's rules, which apply below `base`. They take precedence over those of `outer`."""

    def __init__(self, base: bytes, source: bytes, outer: "Rules | None" = None) -> None:
        lines = source.removeprefix(codecs.BOM_UTF8).splitlines()
        self._lines = tuple(line for line in lines if line.strip() and not line.startswith(b"#"))
        self._base, self._outer = base, outer

    def ignores(self, path: bytes, is_folder: bool) -> bool:
        if self._lines:
            patterns, verdicts = _compiled(self._lines)
            if matches := patterns.Match(path[len(self._base) :] + (b"/" if is_folder else b"")):
                return verdicts[int(max(matches))]
        return self._outer is not None and self._outer.ignores(path, is_folder)


@lru_cache(64)
def _compiled(lines: tuple[bytes, ...]) -> tuple[Any, list[bool]]:
    import re2

    chosen = options()
    chosen.dot_nl = True
    patterns, verdicts = re2.Set.FullMatchSet(chosen), []
    for line in lines:
        try:
            patterns.Add(gitignore_regex(line.removeprefix(b"!").decode("latin-1")).encode("latin-1"))
        except re2.error:  # to git too, a malformed pattern matches nothing
            continue
        verdicts.append(not line.startswith(b"!"))
    patterns.Compile()
    return patterns, verdicts


def read_rules(path: bytes) -> bytes:
    return read_start(path, MAX_RULES_SIZE)
