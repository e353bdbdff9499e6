"""Makes what bubblewrap shows in place of a package manager's settings that hold a credential: all else in them."""

import os
import re

from teatro_lib.git.git_config import read_text

_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_NAME = re.compile(r"auth|password|passphrase|secret|token|otp|key$", re.IGNORECASE)
_ONE_VARIABLE = re.compile(r"""["']?\$\{\w+\??\}["']?""")
_SECRET_ELEMENT = re.compile(
    r"<!--.*?-->|<servers\b.*?</servers\s*>|<([\w.-]*(?:password|passphrase|secret|token|key))\b[^<>]*>.*?</\1\s*>",
    re.IGNORECASE | re.DOTALL,
)


def make_settings_stand_ins(stores: dict[str, str], store: str) -> dict[str, str]:
    """`stores` are real paths by their names in the home. Maps each to its stand-in, which is made in `store`."""
    stand_ins = {}
    for name, path in stores.items():
        if (text := without_credentials(name, read_text(path))) is not None:
            os.makedirs(os.path.dirname(store + path), exist_ok=True)
            with open(store + path, "wb") as file:
                file.write(os.fsencode(text))
            stand_ins[path] = store + path
    return stand_ins


def without_credentials(name: str, text: str) -> str | None:
    """Returns None if a credential might be left. Comments go too, since old tokens are kept in them."""
    text = _LOGIN_IN_URL.sub("", text.removeprefix("\ufeff"))
    if name.endswith(".xml"):
        text = _SECRET_ELEMENT.sub("", text)
        return None if "<password" in text.lower() else text
    kept, is_yaml = [], name.endswith(".yml")
    for line in text.splitlines():
        line = re.sub(r"(^|\s)[#;].*", "", line)
        key, separator, value = line.partition(": " if is_yaml else "=")
        setting = key.strip().rstrip(":").rpartition(":")[2]  # npm puts the registry's address before a colon.
        is_secret = bool(_SECRET_NAME.search(setting))
        if is_yaml and ("{" in value.replace("${", "") or (is_secret and value.strip()[:1] in "|>")):
            return None  # The value goes on in a form that takes a parser.
        if is_secret and not _ONE_VARIABLE.fullmatch(value.strip()):
            continue
        if separator or (is_yaml and line.strip().endswith(":")) or (is_yaml and line.strip().startswith("- ")):
            kept.append(line)
    return "".join(line + "\n" for line in kept)
