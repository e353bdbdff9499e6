"""Separates out the reasoning that some servers leave in the reply's text."""

from teatro_actors.gateway.reply import Reply


class InlineThought:
    """Moves a leading `<think>` block to the reasoning."""

    def __init__(self, reply: Reply) -> None:
        self.found = False
        self._reasoning = reply.reasoning.arrived
        self._state = "before"
        self._held = ""

    def feed(self, text: str) -> str:
        if self._state == "text":
            return text
        text, self._held = self._held + text, ""
        if self._state == "before":
            start = text.lstrip()
            if not start.startswith("<think>"):
                if "<think>".startswith(start) and len(text) < 100:
                    self._held = text
                    return ""
                self._state = "text"
                return text
            self._state, self.found, text = "inside", True, start.removeprefix("<think>")
        if self._state == "inside":
            thought, closed, text = text.partition("</think>")
            if not closed:
                thought, self._held = thought[:-7], thought[-7:]
            self._reasoning.append(thought)
            self._state = "after" if closed else "inside"
        if text := text.lstrip():
            self._state = "text"
        return text

    def finish(self) -> str:
        if self._state == "inside":
            self._reasoning.append(self._held)
            return ""
        return self._held
