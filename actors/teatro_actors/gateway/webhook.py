"""Posts a notice to the address in `notify.url`, in the form that ntfy takes: plain text, with a title in a header."""

from teatro_core.messages.tasks import PostNotice
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.log import log
from teatro_core.util.http import client, httpx

TIMEOUT_SECONDS = 10
_HEADERS = {"title": "Teatro", "content-type": "text/plain; charset=utf-8"}


def post(notice: PostNotice) -> None:
    """Tries once, and reads no answer. The log names no address, since a topic's name is its password."""
    try:
        with (
            client(notice.webhook.variables, TIMEOUT_SECONDS) as http,
            http.stream("POST", notice.webhook.url, content=notice.text.encode(), headers=_HEADERS) as response,
        ):
            fault = "" if response.is_success else f"status {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, UsageError, UnicodeError) as error:
        fault = type(error).__name__
    if fault:
        log("gateway", f"A post to notify.url failed: {fault}")
