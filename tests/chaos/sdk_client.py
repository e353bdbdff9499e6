"""A client on the SDK that approves, steers, forks and cancels. It prints its events, as `--jsonl` does."""

import contextlib
import json
import random
import sys

import msgspec

import teatro
from teatro import events


def meddle(what, text, act):
    print(json.dumps({"asked": [what, text]}), flush=True)
    with contextlib.suppress(teatro.TeatroError):  # the task has just ended, or the disk is full
        act()
        print(json.dumps({"confirmed": [what, text]}), flush=True)


def main(name, goal="", tag="", secret=""):
    """With no goal it joins the session, and only approves."""
    dice = random.Random(goal)
    with teatro.Client() as client:
        session = client.start(goal, session=name, title=name) if goal else client.attach(name)
        for event in session:
            print(msgspec.json.encode(event).decode(), flush=True)
            if isinstance(event, events.DecisionRequired):
                session.approve(event)
            elif goal and isinstance(event, events.AssistantComplete):
                roll, text = dice.random(), f"Hint {event.seq} for {tag}."
                if roll < 0.4:
                    meddle("steer", text, lambda text=text: session.steer(f"{text} Use {secret}"))
                elif roll < 0.6:
                    meddle("fork", text, lambda: client.fork(name))
                elif roll < 0.62:
                    meddle("cancel", text, session.cancel)
        return session.result().exit_code if goal else 0


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except teatro.TeatroError as error:
        sys.exit(str(error))
