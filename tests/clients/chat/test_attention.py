import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from teatro.chat.attention import notification
from teatro_core.messages.events import Attendee, Presence
from teatro_core.util.values import check_webhook
from teatro_lib.attention import notice
from tests.support.model import Refusal, Reply, call
from tests.support.stage import PATIENCE, eventually

FOCUS_OUT = "\x1b[O"


@pytest.fixture
def webhook(own_stage):
    """Each post's path, title and text. No post is answered before the test ends, so none may hold up a task."""
    posts, over = queue.Queue(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.put((self.path, self.headers["title"], self.rfile.read(int(self.headers["content-length"])).decode()))
            over.wait(PATIENCE)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        posts.url = f"http://127.0.0.1:{server.server_port}"
        own_stage.run("config", "set", "notify.url", f"{posts.url}/own-topic?auth=abc")
        yield posts
        over.set()
        server.shutdown()


def next_text(webhook):
    path, title, text = webhook.get(timeout=PATIENCE)
    assert (path, title) == ("/own-topic?auth=abc", "Teatro")
    return text


def is_watched(stage):
    with stage.client() as client:
        client.operations.connection.attendee = Attendee(label="test")
        presence = next(event for event in client.attach(1).events() if isinstance(event, Presence))
    return any(attendee.is_watching for attendee in presence.attendees.values())


def test_the_title_the_bell_and_the_webhook_tell_of_a_task_that_nobody_watches(own_stage, own_tmux, webhook, gate):
    terminal = own_tmux.open("printf '\\e]2;mine\\a'; teatro")

    def await_title(title):
        eventually(lambda: terminal.variable("pane_title") == title, title)

    await_title("project · Teatro")
    own_stage.model.play(Reply("Seen.", pieces=2, gate=gate))
    terminal.send("look; here")
    await_title("Working · project · look here")
    eventually(lambda: is_watched(own_stage))
    gate.set()
    await_title("Done · project · look here")

    def write_once_away(request):
        assert is_away.wait(PATIENCE)
        return call("write_file", path="private.txt", content="words")

    is_away = threading.Event()
    own_stage.model.play(write_once_away, "Written.")
    terminal.send("write")
    await_title("Working · project · look here")
    terminal.type(FOCUS_OUT)
    eventually(lambda: not is_watched(own_stage))
    is_away.set()
    await_title("Waiting for approval · project · look here")
    assert next_text(webhook) == "Waiting for approval: project, session 1"  # The first task was watched.
    eventually(lambda: terminal.variable("window_bell_flag") == "1")
    terminal.press("Escape")
    await_title("project · look here")

    own_stage.model.play(call("write_file", path="left.txt", content="words"))
    eventually(lambda: is_watched(own_stage))
    terminal.send("write again")
    terminal.await_text("left.txt")
    assert webhook.empty()
    terminal.type(FOCUS_OUT)
    assert next_text(webhook) == "Waiting for approval: project, session 1"  # The user left it open.
    terminal.press("Escape")
    await_title("project · look here")
    terminal.press("C-d")
    terminal.await_shell()
    assert terminal.variable("pane_title") == "mine"


def test_a_detached_task_posts_to_the_users_webhook_and_a_trusted_project_cannot_move_it(own_stage, webhook):
    refused = own_stage.run("config", "set", "--project", "notify.url", webhook.url, expect=3)
    assert "A project cannot set notify.url" in refused.stderr
    (own_stage.project / ".teatro").mkdir(exist_ok=True)
    (own_stage.project / ".teatro/config.json").write_text(json.dumps({"notify": {"url": f"{webhook.url}/theirs"}}))
    own_stage.model.play(Refusal(400, "private words"))
    own_stage.run("--trust", "--detach", "private goal")
    assert next_text(webhook) == "Failed: project, session 1"
    own_stage.model.play("Fine.")
    assert own_stage.run("--trust", "hello").stdout == "Fine.\n"
    assert next_text(webhook) == "Done: project, session 2"
    assert b"own-topic" not in own_stage.stored(but=["/config.json"])
    assert "own-topic" not in own_stage.run("config", "show").stdout


@pytest.mark.parametrize(
    ("environment", "outer", "sent"),
    [
        ({"TERM": "xterm-256color"}, "", "\a"),
        ({"TERM": "xterm-kitty"}, "", "\x1b]99;;Teatro: Done\x1b\\"),
        ({"LC_TERMINAL": "iTerm2"}, "", "\x1b]9;Teatro: Done\a"),
        ({"TMUX": "1"}, "ghostty 1.2 xterm", "\x1bPtmux;\x1b\x1b]777;notify;Teatro;Done\a\x1b\\\a"),
        ({"TMUX": "1"}, "XTerm(379) xterm", "\a"),
    ],
)
def test_each_terminal_gets_its_own_notification(environment, outer, sent):
    assert notification("Done", environment, outer) == sent


def test_a_folders_name_stays_text():
    assert notice("Done", "/a/b\x07\x1b]0;c\x9c\n\u202ed\udcff", "memory:1") == "Done: b ]0 c d"


@pytest.mark.parametrize("url", ["ntfy.sh/topic", "file:///topic", "https:///topic", "https://a.test/topic\n"])
def test_a_wrong_webhook_is_refused_and_not_quoted(url):
    check_webhook("https://me:word@a.test:8443/topic?priority=4")
    with pytest.raises(ValueError, match=r"^this is not an address such as https://ntfy.sh/my-topic.$"):
        check_webhook(url)
