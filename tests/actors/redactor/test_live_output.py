"""From a real spool, through the executor's pieces and the redactor, to the text that a client would get."""

import base64
import random
import textwrap
from types import SimpleNamespace

import pytest

from teatro_actors.executor.shell.live import MAX_PIECE, LiveStream
from teatro_actors.executor.spool import Spool, Spools
from teatro_actors.redactor.live import LiveRedactor
from teatro_core.messages.tasks import Grant
from teatro_core.runtime.home import Home
from teatro_lib.secrets.engine import RedactionEngine

NOISE = random.Random(21)
TOKEN = "ghp_" + base64.b32encode(NOISE.randbytes(25)).decode()[:36]
KEY_LINES = textwrap.wrap(base64.b64encode(NOISE.randbytes(130)).decode(), 64)
KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----"])
PHRASE = "purple monkey dishwasher 7 lantern"
RECOVERY = "walnut\nq8Zr-44xk-Lm2p-90Tt\nharbour\nmeadow"
HEX = NOISE.randbytes(16).hex()
UNKNOWN = "q7Xk2Lp9Vt4Rz8Mw1Nb6Hs3J"


class Command:
    def __init__(self, spools, scope):
        self.shell, self.pieces = SimpleNamespace(output=Spool(spools, "/project"), status=None), []
        self.redactor = LiveRedactor()
        self.redactor.scopes["s"] = scope
        workspace = SimpleNamespace(session="s", call_key="1:a", dotenv_files=None, folder="/project")
        self.stream = LiveStream(self.shell, "", workspace, self._take)

    def _take(self, raw):
        if output := self.redactor.redact(raw):
            self.pieces.append(output.piece)

    def prints(self, text, ticks=2):
        self.shell.output.append(text.encode())
        for _ in range(ticks):
            self.stream.tick()

    def ends(self, status=0):
        self.shell.status = status
        self.stream.finish()

    @property
    def shown(self):
        return "".join(piece.text for piece in self.pieces)


@pytest.fixture
def command(tmp_path):
    """Each command meets a new redactor, which has learned nothing from an earlier one."""
    home = Home(str(tmp_path))
    spools, engines = Spools(home), []
    environment = {b"WALLET_PASSPHRASE": PHRASE.encode(), b"RECOVERY_SECRET": RECOVERY.encode()}

    def start():
        engines.append(RedactionEngine(home, durable=False))
        return Command(
            spools, engines[-1].scope(Grant(environment=environment, credentials={}), "/project", "/project")
        )

    yield start
    for engine in engines:
        engine.close()


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (f"token {TOKEN} ok", [TOKEN[:8], TOKEN[-8:]]),
        (f"token {TOKEN[:9]}\x1b[1m{TOKEN[9:]}\x1b[0m", [TOKEN[:8], TOKEN[-8:]]),
        (KEY, [part for line in KEY_LINES for part in (line[:6], line[-8:])]),
        (textwrap.indent(KEY, "key.pem: ").replace("\n", "\r\n"), [line[:6] for line in KEY_LINES]),
        (f"unlock with {PHRASE}", PHRASE.split()[:3]),
        (RECOVERY, RECOVERY.split()),
        ("postgres://app:t0ps3cr3t!@db/app", ["t0ps"]),
        ("<db>\n<password>\n  hunter2-Xy!\n</password>\n</db>", ["hunter"]),
        (f'api_keys = [\n  "{HEX}",\n  "{HEX[::-1]}",\n]', [HEX[:8], HEX[::-1][:8]]),
        (f"{UNKNOWN}\nSERVICE_TOKEN={UNKNOWN}", [UNKNOWN[:8]]),
    ],
    ids=["token", "colour", "key", "prefixed key", "spaces", "lines", "address", "element", "list", "named later"],
)
def test_no_part_of_a_secret_shows_wherever_the_output_pauses(command, text, parts):
    for cut in range(1, len(text) + 1, 1 + len(text) // 100):
        running = command()
        running.prints(f"before\n{text[:cut]}")
        running.prints(f"{text[cut:]}\nafter\n")
        assert running.shown.startswith("before\n") and running.shown.endswith("after\n")
        assert not [part for part in parts if part in running.shown], (cut, running.shown)


def test_no_part_shows_where_a_burst_is_cut_into_pieces_or_skipped(command):
    for offset in range(0, len(KEY), 23):
        for filler in ("plain words\n", "no_line_break "):
            padding = (filler * MAX_PIECE)[: MAX_PIECE - offset - 1]
            running = command()
            running.prints(f"{padding}\n{KEY}\n{padding * 2}\n", ticks=6)
            running.prints(f"{padding * 20}\n{KEY}\n{padding[: 2048 - offset]}\n", ticks=3)
            assert not [line for line in KEY_LINES if line[:8] in running.shown or line[-8:] in running.shown]


def test_whole_lines_show_once_and_the_last_one_at_the_end(command):
    running = command()
    running.prints("one\n", ticks=1)
    assert running.shown == ""
    running.prints(f"10%\r20%\rcommit {HEX}\nunfin")
    assert running.shown == f"one\n10%\r20%\rcommit {HEX}\n"
    running.prints("ished")
    running.ends()
    assert running.shown == f"one\n10%\r20%\rcommit {HEX}\nunfinished"


def test_a_killed_command_keeps_its_half_line(command):
    running = command()
    running.prints(f"one\n{TOKEN[:20]}")
    running.ends(143)
    assert running.shown == "one\n"


def test_a_burst_shows_whole_and_a_flood_only_its_latest_lines(command):
    running, burst = command(), "".join(f"línea {number}\n" for number in range(9_000))
    running.prints(burst, ticks=9)
    assert running.shown == burst
    running.pieces.clear()
    running.prints(burst * 100 + "the end\n", ticks=3)
    assert running.shown.endswith("línea 8999\nthe end\n") and running.pieces[0].start > len(burst) * 99
    assert max(piece.end - piece.start for piece in running.pieces) <= MAX_PIECE


def test_a_restarted_redactor_shows_no_more_of_a_command(command):
    running = command()
    running.prints("one\n")
    scopes, running.redactor = running.redactor.scopes, LiveRedactor()
    running.redactor.scopes = scopes
    running.prints("two\n")
    assert running.shown == "one\n"
