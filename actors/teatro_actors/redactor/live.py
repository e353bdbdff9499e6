"""Redacts the output of commands that still run. A job outlasts its task, so a session keeps its latest scope."""

from msgspec.structs import replace

from teatro_core.messages.live import LiveOutput, RawOutput
from teatro_lib.secrets.engine import RedactionScope


class LiveRedactor:
    def __init__(self) -> None:
        self.scopes: dict[str, RedactionScope] = {}  # by session
        self._streams: dict[str, set[str]] = {}  # By session, no piece of these has failed to pass.

    def redact(self, raw: RawOutput) -> LiveOutput | None:
        """Returns None where this process may not know all of the command's secrets, as after a restart."""
        scope, stream = self.scopes.get(raw.session), raw.piece.stream
        if scope is None:
            return None
        streams = self._streams.setdefault(raw.session, set())
        if not (raw.is_first or stream in streams):
            return None
        streams.discard(stream)
        text = scope.preview(raw.lines, raw.known_secrets)
        if not raw.is_last:
            streams.add(stream)
        return LiveOutput(session=raw.session, call=raw.call, piece=replace(raw.piece, text=text))

    def close_session(self, session: str) -> None:
        self.scopes.pop(session, None)
        self._streams.pop(session, None)
