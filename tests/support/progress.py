"""Checks, in each test of the module that uses it, that every round of the reducer's `step` makes progress."""

import pytest
from msgspec.structs import replace

from teatro_actors.kernel.loop import reducer

MAX_ROUNDS = 100


@pytest.fixture(scope="module", autouse=True)
def every_round_makes_progress():
    """A step that came back to a state, but for its count of events, would never end."""
    advance, step, seen = reducer._advance, reducer.step, []

    def checked_advance(state, task, world):
        now = replace(state, seq=0)
        assert now not in seen and len(seen) < MAX_ROUNDS, "a round of the step made no progress"
        seen.append(now)
        return advance(state, task, world)

    def checked_step(state, stimulus, world):
        seen.clear()
        return step(state, stimulus, world)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reducer, "_advance", checked_advance)
        patch.setattr(reducer, "step", checked_step)
        yield
