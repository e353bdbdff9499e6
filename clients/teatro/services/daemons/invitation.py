"""An offer to pair a device, for the command line, the chat and the console alike."""

import io

from teatro.services.daemons.access import CODE_SECONDS, Access
from teatro.services.daemons.lifecycle import Running
from teatro_core.messages.base import Record
from teatro_core.runtime.home import Home


class Invitation(Record, frozen=True):
    """`link` holds the code in its fragment, which no server or proxy is sent. `qr` is the link as an image.

    With `local`, no other machine can reach the address.
    """

    code: str
    url: str
    link: str
    qr: str
    seconds: int
    local: bool


def invite(home: Home, daemon: Running) -> Invitation:
    import segno

    code, url = Access(home, daemon.project).offer(), daemon.public_url or daemon.url
    link = f"{url}/#pair={code}"
    image = segno.make_qr(link).png_data_uri(scale=6)
    return Invitation(code, url, link, image, CODE_SECONDS, daemon.public_url is None)


def as_text(invitation: Invitation) -> str:
    import segno

    drawing = io.StringIO()
    segno.make_qr(invitation.link).terminal(drawing, compact=True, border=2)
    reach = "\nOnly this machine can reach that address. For a phone, set daemon.host or daemon.origins."
    return (
        f"{drawing.getvalue()}Scan this, or open {invitation.url} and enter {invitation.code}\n"
        f"The code works once, within {invitation.seconds // 60} minutes.{reach * invitation.local}"
    )
