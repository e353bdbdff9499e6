"""Finds passwords by their position: in addresses, in SQL, and in the arguments of well-known programs."""

import re
from typing import NamedTuple

from teatro_lib.secrets import heuristics, values
from teatro_lib.secrets.finding import Finding
from teatro_lib.secrets.regex import LONG_WORD, fixed

URL = r"""://[^\s/:@"'<>]*:"""

_URL_PASSWORD = r"""://[^\s/:@"'<>]*:(?:([^\s/?#,"'<>]+)@|([^\s"'<>@]+)@|[^\s"'<>@]*)"""
_USER = r"""["'][^"'\n]+["'], *"""
_MAX_LINE_LENGTH = 512


def find_url_password(data: bytes, start: int) -> tuple[list[Finding], int]:
    match = fixed(_URL_PASSWORD).match(data, start)
    if match.lastindex is None:
        return [], match.end()
    value = values.Value(match.start(match.lastindex), match[match.lastindex], quoted=False)
    is_port = match.lastindex == 2 and re.match(rb"(?:\d*|\$?\{.*\}|\$\w+|%[sd]|port)[/?#,]|.*\]|.*://", value.text)
    is_label = re.fullmatch(rb"(?i)\[?(?:my)?(?:pass(?:word|wd)?|pwd?)\]?", value.text)
    if is_port or is_label or heuristics.is_stand_in(value.text):
        # A value that is no secret may hold one, but a long value is not read again for each lead in it.
        return [], match.end() if match.end() - start > LONG_WORD else start
    return [value.finding()], value.end


class Place(NamedTuple):
    """Finds the password that follows `before`, a pattern that is matched from where `lead` is found."""

    lead: str
    before: str

    def find(self, data: bytes, start: int) -> tuple[list[Finding], int]:
        match = re.compile(self.before.encode()).match(data, start, start + _MAX_LINE_LENGTH)
        if match is None:
            return [], start
        value = values.quoted_at(data, match.end()) or values.bare_at(data, match.end(), owns_line=False)
        return [value.finding()] if values.is_secret(b"password", value) else [], value.end


class Field(NamedTuple):
    """Finds the password as the group of `pattern`, in the line where `lead` is found."""

    lead: str
    pattern: str

    def find(self, data: bytes, start: int) -> tuple[list[Finding], int]:
        low = max(0, start - _MAX_LINE_LENGTH)
        low = max(low, data.rfind(b"\n", low, start) + 1)
        line = data[low : start + _MAX_LINE_LENGTH].split(b"\n", 1)[0]
        hits = fixed(self.pattern).finditer(line)
        found = (values.Value(low + hit.start(1), hit[1], quoted=True) for hit in hits)
        return [value.finding() for value in found if values.is_secret(b"password", value)], start


PLACES = (
    Place("IDENTIFIED |identified (?:by|with) ", r"(?i)identified (?:with \S+ )?by (?:password )?"),
    Place("(?:mysql|mariadb)[a-z]* +-", r"[^\n|;]*? -p(?=\S)"),
    Place("sshpass |(?:docker|podman|az|oc|registry) login |mongo(?:sh|dump|restore)? +-", r"[^\n|;]*? -p +"),
    Place("(?:sqlcmd|mosquitto_[ps]ub) ", r"[^\n|;]*? -P +"),
    Place("-pass(?:in|out|word)? pass:", r"\S+ pass:"),
    Place("redis-cli ", r"[^\n|;]*? -a +"),
    Place("ldap(?:search|add|modify) ", r"[^\n|;]*? -w +"),
    Place("ConvertTo-SecureString ", r"\S+ +(?:-String +)?"),
    Place(r"Authorization[\"']?: *[\"']?(?:[Tt]oken|Api-?[Kk]ey|Bot|bearer) ", r"[^:]+: *\S+ "),
    Place(r"""auth ?= ?\(["']|(?:Auth|_auth|Credentials?|\.login)\(["']""", r"[^(]+\(" + _USER),
    Place(r"""getConnection\(["']""", r"[^(]+\(" + _USER * 2),
    Field(
        r""" (?:-u|--user) ["']?[\w.@-]+:""", r""" (?:-u|--user) ["']?[\w.@-]+:([^\s"'/][^\s"']*|/[^\s"'/][^\s"']*)"""
    ),
    Field(r"@(?:tcp|unix)\(", r"\w:([^\s:]+)@(?:tcp|unix)\("),
    Field(r"://[A-Za-z0-9]{20,64}@", r"://([A-Za-z0-9]{20,64})@"),
    Field(r"[&;]sig=", r"[&;]sig=([\w%+/=]{40,})"),
    Field("jdbc:oracle:", r"jdbc:oracle:\w+:\w+/([^\s@]+)@"),
    Field(r":(?:[56]43\d|\*):[\w*-]+:[\w*.-]+:", r"[\w.*-]+:(?:\d{4}|\*):[\w*-]+:[\w*.-]+:(\S+)\s*$"),  # .pgpass
    Field(r"\| *(?:sudo )?chpasswd", r"""\w:([^\s"']+)["']? *\| *(?:sudo )?chpasswd"""),
)
