"""Chooses the mode of a task. `auto` reads it from the wording of the goal, with no model call."""

from teatro_core.messages.policy import Mode

NAMED_MODES: dict[str, Mode] = {"plan": "plan", "ask": "ask", "review": "review", "chat": "chat"}
_POLITENESS = {"please", "can", "could", "would", "will", "you", "now", "ok", "also", "just", "let's", "lets"}
_OPENINGS: dict[Mode, str] = {
    "review": "review audit critique assess",
    "plan": "plan design propose outline sketch",
    "ask": "what what's why how where when which who is are does explain describe summarise summarize tell",
}
_CHANGES = "fix add write create implement update change rename refactor remove delete make run install apply commit"


def choose_mode(setting: str, dry_run: bool, goal: str) -> tuple[Mode, str | None]:
    """Returns the mode, and what to tell the user of it."""
    if dry_run:
        return NAMED_MODES.get(setting, "plan"), None
    if setting != "auto":
        return NAMED_MODES.get(setting, "agent"), None
    typed = goal[:2000].lower().split()
    words = [word.strip(",.:;!?") for word in typed]
    opening = next((word for word in words if word not in _POLITENESS), "")
    # "Explain the failure and fix it" is work, however it opens.
    goes_on_to_act = any(
        word in _CHANGES.split() and (before in ("and", "then", "please") or before.endswith((".", "?", ",", ";")))
        for before, word in zip(typed, words[1:], strict=False)
    )
    for mode, openings in _OPENINGS.items():
        if opening in openings.split() and not goes_on_to_act:
            return mode, f'Mode: {mode}, because the goal opens with "{opening}". `--mode agent` lets it act.'
    return "agent", "Mode: agent, because the goal asks for work."
