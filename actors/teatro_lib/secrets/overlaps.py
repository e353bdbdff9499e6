"""Decides which secret a stretch of text belongs to, where several claim it."""

from collections.abc import Callable

from teatro_lib.secrets.finding import Finding


def disjoint(
    data: bytes, findings: list[Finding], rank: Callable[[bytes], int], kept: list[tuple[int, int]]
) -> list[Finding]:
    """Splits findings into ordered pieces that do not overlap each other or the ranges in `kept`.

    The higher rank wins, then the longer stretch, and the loser keeps what is left. So a provider key or a vault entry
    never hides inside the placeholder of a less guarded secret.
    """
    if not findings:
        return []
    taken = bytearray(len(data))
    for start, end in kept:
        taken[start:end] = b"\1" * (end - start)

    def precedence(finding: Finding) -> tuple[int, int, bool, Finding]:
        length = finding.end - finding.start
        return -rank(finding.secret), -length, length != len(finding.secret), finding

    pieces = []
    for finding in sorted(set(findings), key=precedence):
        end = finding.start
        while (start := taken.find(0, end, finding.end)) >= 0:
            end = taken.find(1, start, finding.end)
            end = finding.end if end < 0 else end
            taken[start:end] = b"\1" * (end - start)
            pieces.append(Finding(start, end, finding.secret, finding.mask_everywhere))
    return sorted(pieces)
