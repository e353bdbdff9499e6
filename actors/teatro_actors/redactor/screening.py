"""Says where the secrets are in text that is about to be committed or published. The text itself is never shown."""

from bisect import bisect_right
from itertools import accumulate

from teatro_core.messages.tools import Excerpt, Passage
from teatro_lib.secrets.engine import RedactionScope


def secret_places(passages: tuple[Passage, ...], scope: RedactionScope) -> tuple[str, ...]:
    """Each place is a passage's name, with the number of the first new line that holds a part of the secret."""
    places = []
    found = scope.find(tuple(Excerpt(data=passage.data, source=passage.source) for passage in passages))
    for passage, findings in zip(passages, found, strict=True):
        if not findings:
            continue
        name = scope.redact(passage.name)
        if not passage.lines:
            places.append(name)
            continue
        ends = list(accumulate(len(line) + 1 for line in passage.data.split(b"\n")))
        for finding in findings:
            touched = passage.lines[bisect_right(ends, finding.start) : bisect_right(ends, finding.end - 1) + 1]
            if number := next(filter(None, touched), 0):
                places.append(f"{name}:{number}")
    return tuple(dict.fromkeys(places))
