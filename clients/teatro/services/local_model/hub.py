"""Downloads a GGUF file from the Hugging Face hub, or from the mirror in HF_ENDPOINT."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Mapping
from typing import BinaryIO
from urllib.parse import quote

import msgspec

from teatro.config.discovery import fetch_json
from teatro.config.keys import clean_key
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.http import client, httpx

CHECK_NAME = "Check its name; a gated model needs HF_TOKEN."
USUAL_QUANTISATION = "Q4_K_M"
NAME = r"(\w[\w.-]*/\w[\w.-]*)(?::([\w./-]+))?"


class _Blob(msgspec.Struct):
    size: int
    sha256: str


class _File(msgspec.Struct):
    rfilename: str
    lfs: _Blob | None = None


class _Repository(msgspec.Struct):
    sha: str
    siblings: list[_File]


class Download(msgspec.Struct, frozen=True):
    """`path` holds the hash, so a file that the hub has changed is never resumed from the old one's bytes."""

    url: str
    path: str
    size: int
    sha256: str


def is_hub_name(text: str) -> bool:
    return re.fullmatch(NAME, text) is not None


def locate(name: str, home: Home, environment: Mapping[str, str]) -> Download:
    """`name` is `OWNER/REPOSITORY`, and after a colon a quantisation or a file's name."""
    repository, _, wanted = name.partition(":")
    endpoint = (environment.get("HF_ENDPOINT", "").strip() or "https://huggingface.co").rstrip("/")
    try:
        with _client(environment) as http:
            answer = fetch_json(
                http, "GET", f"{endpoint}/api/models/{repository}", CHECK_NAME, params={"blobs": "true"}
            )
        listed = msgspec.convert(answer, _Repository)
    except (TeatroError, msgspec.ValidationError) as error:
        raise TeatroError(f"Cannot list {repository}. {error}") from None
    file, blob = _choose(listed, repository, wanted)
    if not re.fullmatch(r"[0-9a-f]{64}", blob.sha256):
        raise TeatroError(f"The hub gives no SHA-256 for {file}, so it cannot be checked.")
    path = home.file("models", blob.sha256[:16], os.path.basename(file))
    return Download(f"{endpoint}/{repository}/resolve/{quote(listed.sha)}/{quote(file)}", path, blob.size, blob.sha256)


def _choose(listed: _Repository, repository: str, wanted: str) -> tuple[str, _Blob]:
    whole = {
        file.rfilename: file.lfs
        for file in listed.siblings
        if file.lfs and file.rfilename.endswith(".gguf") and not re.search(r"mmproj|-\d{5}-of-\d{5}\.", file.rfilename)
    }
    ending = re.escape((wanted or USUAL_QUANTISATION).removesuffix(".gguf"))
    matches = [name for name in whole if re.search(rf"(^|[-._/]){ending}\.gguf$", name, re.IGNORECASE)]
    if not matches and not wanted and len(whole) == 1:
        matches = list(whole)
    if not matches:
        offered = f"It has {', '.join(list(whole)[:20])}." if whole else "It has no model in one GGUF file."
        raise UsageError(f"{repository} has no {wanted or USUAL_QUANTISATION} file. {offered}")
    name = min(matches, key=len)
    return name, whole[name]


def fetch(download: Download, environment: Mapping[str, str], progress: Callable[[int], None]) -> None:
    """Goes on from where an earlier call stopped. The file takes its name only once its size and hash are right."""
    folder, partial = os.path.dirname(download.path), f"{download.path}.part"
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        with open(partial, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            missing = download.size - file.tell()
            if missing > shutil.disk_usage(folder).free:
                raise TeatroError(f"{folder} has no room for {missing / 1e9:.1f} GB more. Free some space.")
            if missing > 0:
                _append(download, file, environment, progress)
            if file.tell() < download.size:
                raise httpx.ReadError("it ended early")
            file.seek(0)
            if hashlib.file_digest(file, "sha256").hexdigest() != download.sha256:
                os.unlink(partial)
                raise TeatroError("The download does not match the size and hash that the hub lists, and was removed.")
            os.fsync(file.fileno())
            os.replace(partial, download.path)
    except BlockingIOError:
        raise TeatroError("Another Teatro is downloading this model. Wait for it.") from None
    except OSError as error:
        raise TeatroError(f"Cannot write {partial}: {error.strerror}.") from None
    except httpx.HTTPError as error:
        cause = str(error) or type(error).__name__
        raise TeatroError(f"The download stopped ({cause}). The next try goes on from there.") from None


def _append(
    download: Download, file: BinaryIO, environment: Mapping[str, str], progress: Callable[[int], None]
) -> None:
    headers = {"accept-encoding": "identity"} | ({"range": f"bytes={file.tell()}-"} if file.tell() else {})
    with _client(environment) as http, http.stream("GET", download.url, headers=headers) as response:
        if not response.is_success:
            raise TeatroError(f"{download.url} answered {response.status_code}. A gated model needs HF_TOKEN.")
        if response.status_code != httpx.codes.PARTIAL_CONTENT:
            file.seek(0)
            file.truncate()
        for chunk in response.iter_bytes():
            file.write(chunk)
            progress(file.tell())
            if file.tell() > download.size:
                return


def _client(environment: Mapping[str, str]) -> httpx.Client:
    """httpx drops the token on a redirect to another origin, such as the hub's file store."""
    http = client(environment, follow_redirects=True)
    if token := clean_key(environment.get("HF_TOKEN", ""), "HF_TOKEN"):
        http.headers["authorization"] = f"Bearer {token}"
    return http
