"""Tells generated values from written ones, by counting letter pairs and case changes that are rare in words."""

import re
from functools import lru_cache
from itertools import pairwise

MAX_WORD_LENGTH = 16

# Each letter, and the letters that commonly follow it in the words of source code.
_COMMON_PAIRS = (
    b"abcdfgiklmnprstuvwxy baceijlorstuy cacehiklmorstuy dadbeiloprstuy eabcdefghilmnopqrstuvwxy faefilorstuy "
    b"gaefghilmnorsu haeimortu iabcdefgklmnoprstvxz jaeosu kaeginsu ladefilnopstuvy mabdeilmopstuy "
    b"nabcdefgiklmnopstuvy oabcdefgiklmnoprstuvwx padehiloprstuy qul rabcdefgiklmnoprstuvwy sacefghiklmnopqstuwy "
    b"tacdefhilmoprstuwxy uabcdefgilmnoprst vaeio waehinorsw xaceipt yceilmnoprst zaeio"
)
_FOLLOWERS = {row[0]: row[1:] for row in _COMMON_PAIRS.split()}
_SEGMENT = rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+"
_RUN = rb"[A-Za-z0-9]+"
_SEPARATORS = b"-_./: "
_ALPHANUMERIC = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
_SAMPLE = 256
# Neighbours that no common language allows in an expression.
_NOT_CODE = rb"[\w)\]}][$@#~]|[#@^%&=<*][)\]},]|[(\[{][%^=?)\]}](?<!\(\))(?<!\[\])(?<!\{\})|[)\]}]\w|\w!\w|[#@^%(\[{=]$"


def words(name: bytes) -> list[bytes]:
    """Splits an identifier into lower-case words, without its numbers."""
    return [word.lower() for word in re.findall(_SEGMENT, name) if not word.isdigit()]


def is_generated(value: bytes) -> bool:
    """Checks whether a value is unlikely to be anything but random."""
    value = value[:_SAMPLE]
    if len(value) >= 12 and re.fullmatch(rb"[0-9a-f-]*[0-9][a-f][0-9a-f-]*", value.lower()):
        return len(set(value)) > 5
    if value.isdigit():
        return len(value) >= 16 and len(set(value)) > 5
    punctuation = len(value.translate(None, _ALPHANUMERIC + _SEPARATORS))
    surprises = sum(map(_surprises, re.findall(_RUN, value)))
    is_one_case = value.isalpha() and (value.islower() or value.isupper())  # so only pairs of letters can surprise
    if (
        not surprises
        or len(set(value)) <= 5
        or surprises + punctuation < max(3, len(value) / (5 if is_one_case else 4))
    ):
        return False
    return sum(len(word) for word in words(value) if len(word) >= 4 and not _surprises(word)) <= len(value) * 0.55


def is_wordy(value: bytes) -> bool:
    """Checks whether a value is made of words and small numbers, such as `recipe-planner-2` or `apiKey`."""
    if value.translate(None, _ALPHANUMERIC + _SEPARATORS) or is_generated(value):
        return False
    return all(
        len(run) < 12 if run.isdigit() else run.isalpha() and max(map(len, words(run))) <= MAX_WORD_LENGTH
        for run in re.findall(_RUN, value[:_SAMPLE])
    )


def is_expression(value: bytes) -> bool:
    """Checks whether unquoted text reads as code, such as `keys[0].decode()`."""
    value = value[:_SAMPLE]
    if re.search(_NOT_CODE, value.rstrip(b"([{")):
        return False
    closed = value.rstrip(b")]},;")
    opened = sum(closed.count(pair[0]) - closed.count(pair[1]) for pair in (b"()", b"[]", b"{}"))
    if opened < 0 or (b"{" in closed[1:-1] and b"}" not in value):
        return False
    runs = re.findall(_RUN, value)
    random = sum(len(run) for run in runs if _surprises(run) >= max(1, len(run) / 3))
    return random * 3 < sum(map(len, runs)) or not runs


@lru_cache(maxsize=4096)
def _surprises(run: bytes) -> int:
    """Counts the rare pairs of letters, and the changes of case or to digits that do not lie between two words."""
    count, previous = 0, b""
    for segment in re.findall(_SEGMENT, run):
        if segment.isalpha():
            letters = segment.lower()
            count += sum(second not in _FOLLOWERS[first] for first, second in pairwise(letters))
        if previous and (previous.isdigit() or segment.isdigit() or min(len(previous), len(segment)) < 3):
            count += 1
        previous = segment
    return count
