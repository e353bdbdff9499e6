"""What the gate knows of a session, and what it answers."""

from typing import Literal

from msgspec import Struct

from teatro_core.messages.base import Record

ON_A_TERMINAL = "approve it on a terminal"
WITH_YOLO = "run with --yolo"
WITH_EDITS = "run with --approvals edits"


class SessionContext(Record, frozen=True):
    """What the session has been through, as far as it bears on a verdict.

    `granted` holds the scopes approved for the session or for good, `exported` the variables that commands changed,
    and `sandbox` the host's mechanism (empty for none).
    """

    folder: str
    sandbox: str = ""
    granted: frozenset[str] = frozenset()
    exported: frozenset[str] = frozenset()


class Verdict(Record, frozen=True):
    """`reason` says what decided. For `ask`, `scopes` is what "always" would cover and `remedy` what else allows it.

    With `unconfined`, the call runs outside the sandbox once it is allowed or approved. `changes_nothing` marks a
    command that only reads, and so needs no checkpoint.
    """

    action: Literal["allow", "ask", "deny"]
    reason: str
    scopes: tuple[str, ...] = ()
    remedy: str = ""
    unconfined: bool = False
    changes_nothing: bool = False


class Findings(Struct):
    """What the checks of one call have found. The strictest finding decides.

    `--yolo` answers the `questions`, but not the `mandatory` ones. `grounds` say why parts may run.
    """

    refusals: list[Verdict] = []
    mandatory: list[Verdict] = []
    questions: list[Verdict] = []
    grounds: list[str] = []
    unconfined: bool = False

    def refuse(self, reason: str, remedy: str = "") -> None:
        self.refusals.append(Verdict("deny", reason, remedy=remedy))

    def require_approval(self, reason: str, remedy: str = ON_A_TERMINAL) -> None:
        self.mandatory.append(Verdict("ask", reason, remedy=remedy))

    def ask(self, reason: str, scope: str = "", rule: str = "", flag: str = WITH_YOLO) -> None:
        """`rule` is the command that adds an allow rule for it."""
        remedy = f"{flag}, or add a rule: {rule}" if rule else flag
        self.questions.append(Verdict("ask", reason, (scope,) if scope else (), remedy))

    def ask_unless_granted(
        self, context: SessionContext, reason: str, scope: str = "", rule: str = "", flag: str = WITH_YOLO
    ) -> None:
        if scope and scope in context.granted:
            self.grounds.append(f"{quoted(scope)} was approved earlier")
        else:
            self.ask(reason, scope, rule, flag)

    def verdict(self, yolo: bool) -> Verdict:
        if self.refusals:
            return self.refusals[0]
        if self.mandatory:  # one approval answers them all, so each is named
            reason = ", and ".join(dict.fromkeys(finding.reason for finding in self.mandatory))
            remedies = dict.fromkeys(finding.remedy for finding in self.mandatory)
            remedy = ON_A_TERMINAL if ON_A_TERMINAL in remedies else "; ".join(remedies)
            return Verdict("ask", reason, (), remedy, self.unconfined)
        if self.questions and yolo:
            return Verdict("allow", "--yolo approves it", unconfined=self.unconfined)
        if self.questions:
            first = next((question for question in self.questions if not question.scopes), self.questions[0])
            scopes = tuple(dict.fromkeys(scope for question in self.questions for scope in question.scopes))
            remedy = first.remedy if len(self.questions) == 1 else WITH_YOLO
            return Verdict("ask", first.reason, scopes if first.scopes else (), remedy, self.unconfined)
        reason = ", and ".join(dict.fromkeys(self.grounds)) or "it only reads"
        return Verdict("allow", reason, unconfined=self.unconfined)


def quoted(text: str) -> str:
    """A command or a name inside a reason: one short line."""
    line = " ".join(text[:200].split())
    return f"`{line if len(line) <= 60 else line[:59] + '…'}`"
