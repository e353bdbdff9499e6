"""Finds secrets by the name that they are assigned to, in code, configuration, commands and dotenv files."""

import io
import re
from collections.abc import Iterator
from functools import cache

from teatro_lib.secrets import heuristics, values
from teatro_lib.secrets.finding import Finding
from teatro_lib.secrets.randomness import words
from teatro_lib.secrets.regex import LONG_WORD, Regex, any_of
from teatro_lib.secrets.values import Value

_MAX_NAME_LENGTH = 80
_LOOKAHEAD = 400
_NAME_BYTES = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-."

# What may stand between a name and its value. The patterns suit both RE2 and `re`.
_CLOSE = r"""(?:\\?["'`]|&quot;)?[\])]?"""
_TYPE = r"(?:[ \t]*: *[A-Za-z&][\w&'.<>\[\]|?, ]*?| (?:As )?[A-Za-z\[\]]{3,8}(?:\(\d+\))?|\[\d*\]| \{ get; \w+; \})"
_ASSIGN = rf"(?:{_TYPE} +:?=|[ \t]*(?:=>|<- |[:?]=|\|\|=|:-|[:=]))[ \t]*(?:(?:&\w+|!!\w+) +)?"
_OR_ELSE = r"\|\||\?[?:]|or|\{|\.(?:unwrap_or\w*|orElse|getOrElse)\((?:\|_?\|)?"
_FALLBACK = rf"\)? *(?:,(?: *<<|\s*default(?:Value)? *[=:])?|{_OR_ELSE})"
_TAG_END = r"""(?: [\w:]+="[^"<>\n]*"){0,3}>(?:\r?\n\s*)?(?:<value>)?(?:<!\[CDATA\[)?"""
_VALUE_KEY = (
    r"""["']?(?:Parameter|string|secret_|android:|env)?(?:[Vv]alue|[Dd]efault(?:Value)?)\\?["']? *(?:=>|[:=]) *"""
)
_OTHER_KEY = r"""["']?(?:[Tt]ype|[Dd]escription|sensitive|NoEcho|nullable|required|displayName)["']? *[:=][^\n]*\n\s*"""
_PAIR = rf"""(?: [\w:]+="[^"\n]*")??[ ,:{{]*\s*(?:{_OTHER_KEY}){{0,4}}{_VALUE_KEY}"""
_ELEMENT_PAIR = r"</[\w-]+>\s*<(?:string|[\w-]*[Vv]alue)>"
_BLOCK = r"(?:[|>][+-]?|<<[-~]?\w+|\(|\\)?[ \t]*\r?\n[ \t]*"

_LIST = rb"""\[(?:\s*["'][^\s"']+["'],?)+\s*\]|(?:\r?\n *- \S+(?=\r?\n|\Z))+"""

HINT = rf"(?i:{heuristics.NAME_HINT}|\.password|masterauth|(?:api|access)[_.-]?key)"
_STRONG_HINT = (
    r"(?i:pass(?:word|wd|phrase)?|pwd|(?:[_.]|root|bind)pw|psk|secret|token|masterauth|"
    r"(?:api|access|secret|auth)[_.-]?key)"
)
# The search passes over words and plain code without a stop. Each repeat ends at the next `=` or `:`, and so at the
# next lead, which keeps the time linear.
_ODD = r"(?:[0-9!@#$%^&*+/~?-]|[=:]\S|[A-Z][a-z]?[A-Z])"
_UNUSUAL = rf"""[^\s"'=:]*?(?:{_ODD}|[a-z]{{12}})"""
_LITERAL = rf"""[bBrRuUNEL@]?(?:\\?["'`]|&quot;)+(?:\s*{_UNUSUAL}|[^\n"'=:]*?{_ODD})"""
LEADS = (
    r"(?:PASS|PWD|_PW|SECRET|TOKEN|KEY|AUTH|CREDENTIAL|SALT|PEPPER|_PAT)[A-Z0-9_]{0,40}=[^\s=]",
    r"(?:PASS|PASSWORD|PWD): [a-z]+\s*\n|(?i:\.password)=[a-z]",
    r"""(?i:(?:key|token|secret|password)s)["']? *[:=]\s*(?:\[\s*["']|- ["']?)[^\s"']{16}""",
    rf"{_STRONG_HINT}[\w-]{{0,16}}{_CLOSE}(?:"
    rf"{_ASSIGN}(?:{_BLOCK})?(?:{_UNUSUAL}|[^\n=:;]*?(?:default=|\?: |::\w+\()?{_LITERAL})|"
    rf"(?:{_FALLBACK}|\()\s*{_LITERAL}|{_TAG_END}\S|{_PAIR}|{_ELEMENT_PAIR})",
    rf"""{_STRONG_HINT}[ \t]+(?:{_LITERAL}|[^\s"'=:]*?{_ODD}|[a-z]{{16}})""",
    rf"{HINT}(?:[sS]|_[A-Z]+|ization)?{_CLOSE}"
    rf"""(?:(?:{_ASSIGN}|, *|\(| +)[bBrR@]?\\?["'`](?:[^\s"']{{0,3}} +)?|{_ASSIGN}|>|{_PAIR}["']?)"""
    rf"""(?:{_UNUSUAL}[^\n"']{{7}}|[^\s"']{{8}}{_UNUSUAL})""",
)


def find_named(data: bytes, hint: int) -> tuple[list[Finding], int]:
    """Finds the secret of the name that contains offset `hint`. Also returns where to resume the search."""
    start, end = _name_span(data, hint)
    name = data[start:end].lstrip(b"-.")
    if name == b"PWD" and data[start - 1 : start] == b";":  # in a connection string, it is no folder
        name = b"Password"
    if heuristics.names_a_secret(name) == "no":
        return [], end
    found, resume = [], end
    for value, is_secret in _candidates(data, name, start, end):
        if is_secret:
            found.append(value.finding())
        if is_secret or len(value.text) > LONG_WORD:  # a long value is not read again for each lead in it
            resume = max(resume, value.end)
    return found, resume


def _candidates(data: bytes, name: bytes, start: int, end: int) -> Iterator[tuple[Value, bool]]:
    """Yields each value that the name at `start:end` may have, and whether it is a secret."""
    before = data[max(0, start - _MAX_NAME_LENGTH) : start].rpartition(b"\n")[2]

    def after(joint: str) -> re.Match[bytes] | None:
        return _joint(joint).match(data, end, end + _LOOKAHEAD)

    if _is_table_key(name, data[end : end + _LOOKAHEAD]):
        return
    if joint := after(rf"{_PAIR}(?:{_BLOCK})?"):
        value = values.quoted_at(data, joint.end()) or values.bare_at(data, joint.end(), owns_line=True, ends_at=b",}")
        yield value, values.is_secret(name, value) or _is_plain_password(name, value)
    if joint := after(rf"(?:{_TAG_END}|{_ELEMENT_PAIR})((?!<[\w/!])\S+?)\s*(?:\]\]>)?</"):
        value = Value(joint.start(1), joint[1], quoted=True)
        yield value, values.is_secret(name, value) or _is_plain_password(name, value)
    elif joint := after(_ASSIGN):
        yield from _assigned(data, name, before, joint)
    if joint := after(r"[ \t]+"):
        if quoted := values.quoted_at(data, joint.end()):
            yield quoted, data[end] in b" \t" and values.is_secret(name, quoted)
        else:
            is_setting = data.startswith(b"-", start) or re.search(
                rb"^[\s\d|+-]*$|(?i:ENV|login \S+|set\w*(?: -\w+)?) +$", before
            )
            value = values.bare_at(data, joint.end(), owns_line=bool(is_setting))
            is_long = len(value.text) >= 12 and name.lower().endswith((b"password", b"secret", b"token", b"key"))
            yield value, bool(is_setting or is_long) and values.is_secret(name, value, must_be_generated=not is_setting)
    if (joint := after(rf"(?:{_FALLBACK}|\()\s*")) and (quoted := values.quoted_at(data, joint.end())):
        is_setter = joint[0].startswith(b"(") and (words(name)[0] in (b"set", b"with") or b"." in data[start:end])
        is_default = name.isupper() and before.endswith((b'("', b"('", b".")) and not quoted.text.isupper()
        yield quoted, values.is_secret(name, quoted, must_be_generated=not (is_setter or is_default))


@cache
def _joint(pattern: str) -> re.Pattern[bytes]:
    return re.compile((_CLOSE + pattern).encode())


def _assigned(data: bytes, name: bytes, before: bytes, joint: re.Match[bytes]) -> Iterator[tuple[Value, bool]]:
    """Yields the values that follow `=`, `:` or a similar operator."""
    position, operator = joint.end(), joint[0]
    if operator == b"=>" and not values.quoted_at(data, position):  # the value begins with the arrow's head
        position, operator = position - 1, b"="
    is_variable = operator == b"=" and name.isupper()
    owns_line = (
        re.fullmatch(rb"""(?:\S+[:-]\d+[:-]|\S+:)?[\s\d|#;+*-]*(?:(?:export|set|ENV|ARG) +|//\S+:)?["']?""", before)
        is not None
    )
    if items := re.compile(_LIST).match(data, position, position + values.MAX_LENGTH):
        for item in re.compile(rb"""[^\s"',\[\]]{16,}""").finditer(data, *items.span()):
            value = Value(item.start(), item[0], quoted=True)
            yield value, values.is_secret(name, value, must_be_generated=True)
        return
    if block := re.compile(_BLOCK.encode()).match(data, position, position + _LOOKAHEAD):
        value = values.quoted_at(data, block.end()) or values.bare_at(data, block.end(), owns_line=True)
        is_next_setting = not value.quoted and not block[0].strip() and b"=" in operator
        if not is_next_setting and not value.text.endswith(b":"):
            yield value, values.is_secret(name, value, must_be_generated=not block[0].strip() and not value.quoted)
        return
    is_in_string = before.endswith((b'"', b"'")) and operator in (b"=", b": ")
    if is_in_string and (whole := _rest_of_string(data, position, before[-1:])):
        value = whole
    elif quoted := values.quoted_at(data, position):
        value = quoted
    else:
        value = values.bare_at(data, position, owns_line=owns_line, ends_at=_stops(name, before, operator))
        if operator == b":" and not before.endswith((b"${", b'"', b"'")):  # it joins the parts of an ARN
            return
    if is_variable:
        is_secret = _is_secret_in_shell(name, value)
    else:
        is_setting = owns_line and not value.quoted and (name.isupper() or (b"." in name and operator == b"="))
        is_passphrase = value.quoted and value.text.count(b"-") >= heuristics.PASSPHRASE_WORDS - 1
        is_secret = values.is_secret(name, value) or ((is_setting or is_passphrase) and _is_plain_password(name, value))
    yield value, is_secret
    if not is_secret and not value.quoted and heuristics.names_a_secret(name) == "certain":
        yield from _literals(data, name, position)


def _literals(data: bytes, name: bytes, start: int) -> Iterator[tuple[Value, bool]]:
    """Yields the strings in an expression, such as `SecretStr("…")` or `os.getenv("PW", "…")`."""
    statement = re.compile(rb"""(?:[^\n;"'{}]|"[^"\n]*"|'[^'\n]*'|(?<=[(,])\r?\n|\{ (?=["']))*""").match(
        data, start, start + _LOOKAHEAD
    )
    position, end = start, statement.end() if statement else start
    while quote := re.compile(rb"""["']""").search(data, position, end):
        lead_in, value = data[start : quote.start()], values.quoted_at(data, quote.start())
        is_beyond = lead_in.count(b"(") <= lead_in.count(b")") and re.search(rb",[^()]*$", lead_in)
        if value is None or is_beyond or re.search(rb"(?<!default)(?<!value)[=:] *$", lead_in.replace(b"?:", b"")):
            return
        yield value, len(value.text) >= 12 and values.is_secret(name, value, must_be_generated=True)
        position = value.end + 1


def _rest_of_string(data: bytes, start: int, quote: bytes) -> Value | None:
    """Reads the value in `"NAME=value"`, unless the string goes on with other settings."""
    match = re.compile(rb"[^\s\\" + quote + rb"]+(?=" + quote + rb")").match(data, start, start + _LOOKAHEAD)
    if match is None or re.search(rb"[;&][A-Za-z_]{3,}=", match[0]) or match[0].startswith((b'"', b"'")):
        return None
    return Value(start, match[0], quoted=False)


def _stops(name: bytes, before: bytes, operator: bytes) -> bytes:
    """Returns the characters that end an unquoted value in the middle of a line."""
    if before.endswith((b"?", b"&", b"&amp;")):
        return b"&#<>)"
    if before.endswith(b"{"):
        return b"},"
    if operator == b"=" and (name.isupper() or name[:1].isupper() or re.search(rb"\s$", before) or not before):
        return b";"
    return b";,(){}[]<>"


def _is_secret_in_shell(name: bytes, value: Value) -> bool:
    """After `NAME=`, as shells, dotenv files and `env` write it, even a word is a secret."""
    if values.is_secret(name, value):
        return True
    text = value.text
    is_code = not value.quoted and re.fullmatch(rb"[A-Za-z_][\w.]*(?:[(\[].*|\)+,?|,)|[(\[{$].*", text + value.ending)
    if is_code or re.search(rb"\$[{(]|ABCDEFGH", text) or heuristics.names_a_secret(name) == "vague":
        return False
    return heuristics.is_secret_variable(name, text)


def _is_plain_password(name: bytes, value: Value) -> bool:
    """Checks whether a password is made of words that do not just repeat what the setting is."""
    text = value.text
    if not heuristics.names_a_password(name) or not heuristics.is_secret_variable(name, text) or len(text) < 4:
        return False
    is_word = re.fullmatch(rb"[a-z][a-z0-9-]+", text) is not None
    return is_word and not re.search(rb"passw|^(?:pass|pwd|secret|bool|boolean|bytes|text|number)$", text)


def _is_table_key(name: bytes, following: bytes) -> bool:
    """Checks for a bare `key`, which mostly indexes a table unless a long generated value follows."""
    if name.rpartition(b".")[2].lower() not in (b"key", b"keys") or heuristics.names_a_secret(name) == "certain":
        return False
    value = re.search(rb"[A-Za-z0-9+/_-]{24,}", following[:48])
    return value is None or value[0].islower() or value[0].isupper()


def _name_span(data: bytes, hint: int) -> tuple[int, int]:
    low = max(0, hint - _MAX_NAME_LENGTH)
    start = low + len(data[low:hint].rstrip(_NAME_BYTES))
    if data[start - 1 : start + 1] in (b"\\n", b"\\r", b"\\t"):
        start += 1
    rest = re.compile(rb".[\w-]*(?:\.key\b)?").match(data, hint, hint + _MAX_NAME_LENGTH)
    return start, rest.end() if rest else hint


class OrdinaryValues:
    """Finds known secrets that are short or a word, but only where they are assigned."""

    def __init__(self) -> None:
        self._values: set[bytes] = set()
        self._regex: Regex = None

    def add(self, value: bytes) -> None:
        if value not in self._values:
            self._values.add(value)
            self._regex = None

    def find(self, data: bytes) -> list[Finding]:
        if not self._values:
            return []
        if self._regex is None:
            joint = rf"""{_CLOSE}(?:{_ASSIGN}|{_PAIR}|>|{_FALLBACK} *["']| ["'])(?:\\?["'])?"""
            self._regex = any_of(list(self._values), rf"({HINT}[\w-]{{0,40}})({joint})".encode())
        found = []
        for match in self._regex.finditer(data):
            start, end = match.end(2), match.end()
            name = data[slice(*_name_span(data, match.start()))]
            value, following = data[start:end], data[end : end + 1]
            if match[2].endswith((b'"', b"'")):
                whole = following in b"\"'\\"
            else:  # unquoted, `password = password` is code
                whole = following in b" \t\r\n\\;&\"'<" and (name.isupper() or value.lower() not in name.lower())
            if whole and heuristics.names_a_secret(name) == "certain":
                found.append(Finding(start, end, value, mask_everywhere=False))
        return found


def dotenv_secrets(data: bytes) -> list[bytes]:
    """Returns a dotenv file's secret values, both as programs get them and as the file spells them."""
    from dotenv.parser import parse_stream

    secrets = []
    for binding in parse_stream(io.StringIO(data.decode("utf-8-sig", "surrogateescape"))):
        name, value, line = (
            (text or "").encode(errors="surrogateescape")
            for text in (binding.key, binding.value, binding.original.string)
        )
        if heuristics.is_secret_in_environment(name, value):
            secrets.append(value)
            if value not in line:
                secrets.append(line.partition(b"=")[2].strip().strip(b"\"'"))
    return secrets
