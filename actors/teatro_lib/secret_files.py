"""Recognises by their names the files that usually hold secrets."""

import re

from teatro_lib.policy.paths import CREDENTIAL_STORES, MIXED_STORES
from teatro_lib.secrets.file_names import is_dotenv

SECRET_ENDINGS = (
    *(".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".kdbx", ".tfstate", ".tfstate.backup"),
    ".ticket",
)
SECRET_NAMES = ("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "credentials.json")
# The credential stores of a user's folder, at any depth. In a project, three of their names hold ordinary files too.
_STORES = {*CREDENTIAL_STORES, *MIXED_STORES, ".docker/config.json"} - {".teatro", ".docker", ".yarnrc.yml"}
SECRET_PLACES = f"/(?:{'|'.join(re.escape(store.lower()) for store in sorted(_STORES))})/"


def is_secret(name: str) -> bool:
    """Judges a file by its path in the project. Teatro's settings count, since they may hold keys."""
    whole = f"/{name.lower()}"
    folder, _, last = whole.rpartition("/")
    if is_dotenv(last) or re.search(SECRET_PLACES, whole + "/"):
        return True
    return (folder.endswith("/.teatro") and ".json" in last) or last in SECRET_NAMES or last.endswith(SECRET_ENDINGS)
