"""What to offer for an approval or a question, and what a typed line means."""

from teatro.plain_text import printable
from teatro_core.messages import events as e
from teatro_core.messages.requests import Answer, Decide, Request

# These answers approve a request's scopes too.
LASTING = {"session": "For this session", "always": "Always in this project"}


def choices(prompt: e.Prompt) -> str:
    if isinstance(prompt, e.AskUser):
        if prompt.multiple:
            return "Numbers, such as 1 2, or your own answer: "
        return "A number or your own answer: " if prompt.options else "Your answer: "
    scopes = printable(", ".join(prompt.scopes))
    always = f" / this [s]ession or [a]lways for {scopes}" if scopes else ""
    return f"Allow? [y]es / [n]o, with a reason if you like{always}: "


def reply_to(prompt: e.Prompt, line: str) -> Request | None:
    """Returns the reply that a typed line means, or None if it is unclear. Only a whole word or its letter approves."""
    line = line.strip()
    if isinstance(prompt, e.AskUser):
        by_number = {str(number): option for number, option in enumerate(prompt.options, 1)}
        numbers = dict.fromkeys(line.replace(",", " ").split() if prompt.multiple else [line])
        are_options = numbers and all(number in by_number for number in numbers)
        text = "\n".join(by_number[number] for number in numbers) if are_options else line
        return Answer(call_id=prompt.call_id, text=text) if line else None
    word, _, reason = line.partition(" ")
    for answer in ("yes", *(LASTING if prompt.scopes else ())):
        if line.lower() in (answer, answer[0]):
            return Decide(call_id=prompt.call_id, approved=True, always=answer == "session", save=answer == "always")
    return (
        Decide(call_id=prompt.call_id, approved=False, text=reason)
        if word.lower().rstrip(",.:") in ("n", "no")
        else None
    )
