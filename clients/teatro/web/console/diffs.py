"""A diff's blocks, highlighted, to stand side by side."""

import functools
import os

from teatro.render.hunks import Block, FileDiff, read_diff
from teatro.web.console.markup import MAX_HIGHLIGHTED_LINES, Spans, highlighted


def side_by_side(diff: str) -> list[FileDiff[Spans]]:
    is_short = diff.count("\n") <= MAX_HIGHLIGHTED_LINES
    return [
        FileDiff(file.path, [_coloured(block, file.path if is_short else None) for block in file.blocks])
        for file in read_diff(diff)
    ]


def _coloured(block: Block[str], path: str | None) -> Block[Spans]:
    def rows(lines: list[str]) -> list[Spans]:
        if path is None or block.kind == "note":
            return [[(line, "")] for line in lines]
        return highlighted(_language(os.path.basename(path)), lines)

    return Block(block.kind, block.old_start, block.new_start, rows(block.old), rows(block.new))


@functools.lru_cache(maxsize=256)
def _language(name: str) -> str:
    from pygments.lexers import find_lexer_class_for_filename  # type: ignore[import-untyped]

    lexer = find_lexer_class_for_filename(name)
    return str(lexer.aliases[0]) if lexer and lexer.aliases else ""
