"""What a row of the table says: one operation, how each interface asks for it, and how its outcome is known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tests.support.model import call

LOCAL = ("piped", "terminal")


@dataclass
class Row:
    """In every text, `$name` stands for one of the machine's facts. `$n` is new for each run.

    `shows` is a regex that the output must match, or one for each kind of interface with `""` for the rest. `sent` is
    one for what the model was last told. A step in `before` or `after` is not timed: a line for the command, or a
    function of the machine, which may assert. A command that `stays` is timed until it shows its text.
    """

    name: str
    shows: str | dict[str, str]
    cli: str = ""
    chat: str = ""
    sdk: Callable | None = None
    http: str = ""
    acp: Callable | None = None
    body: dict | None = None
    stdin: str = ""
    model: Sequence = ()
    sent: str = ""
    before: Sequence = ()
    after: Sequence = ()
    exits: int = 0
    listing: bool = False
    in_long_session: bool = False
    stays: bool = False
    needs: str = ""
    only: Sequence[str] = ()

    def pattern(self, kind):
        return self.shows if isinstance(self.shows, str) else self.shows.get(kind, self.shows.get(""))


def command(line, shows, **more):
    """A row that is named after the words of its line, up to the first value."""
    words = line.split()
    end = next((at for at, word in enumerate(words) if "$" in word or "'" in word), len(words))
    return Row(more.pop("name", " ".join(words[:end])), shows, cli=line, **more)


def listing(line, shows, as_json=None, **more):
    """A listing or status command, as a table and as JSON."""
    plain = command(line, shows, listing=True, **more)
    shared = {name: more[name] for name in ("before", "after", "exits") if name in more}
    pattern = rf"(?s)\A(?=[\[{{]).*?(?:{as_json or plain.pattern('cli')})"
    return plain, Row(f"{plain.name} --json", pattern, cli=f"{line} --json", listing=True, only=LOCAL, **shared)


def slash(line, shows, **more):
    return Row(more.pop("name", line.partition(" $")[0]), shows, chat=line, **more)


def route(line, shows, **more):
    return Row(more.pop("name", line), shows, http=line, **more)


def task(name, *moves, sent, **more):
    """A whole task through every interface, in which the model makes `moves` and then answers."""
    goal = "Do job $n"
    ways = {
        "cli": f"--yolo '{goal}'",
        "chat": goal,
        "sdk": lambda machine: machine.client.run(machine.fill(goal), yolo=True),
        "http": "POST /v1/tasks",
        "body": {"goal": goal, "approve": True, "interactive": False, "wait": True},
    }
    return Row(name, r"Finished $n\.", model=(*moves, "Finished $n."), sent=sent, **ways | more)


def tool(name, arguments, sent, note="", **more):
    return task(f"tool {name}{note}", call(name, **arguments), sent=sent, **more)
