"""One key goes through the levels of approvals and plan mode."""

from teatro.config.approvals import LEVELS
from teatro.conversation.conversation import Conversation


class ApprovalCycle:
    """The way to plan mode leads through `auto`, which must not stay on unasked once the plan is approved.

    So plan mode gets the level from before this run of presses. Make a new cycle for each run.
    """

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._first_level = ""

    async def advance(self) -> str:
        """Goes one step on, in the running task too, and returns what to tell the user."""
        conversation, levels = self._conversation, list(LEVELS)
        level = "ask" if conversation.is_yolo else conversation.current_level
        self._first_level = self._first_level or level
        leaves_plan = conversation.current_mode == "plan"
        wanted = levels[0] if leaves_plan or conversation.is_yolo else next(iter(levels[levels.index(level) + 1 :]), "")
        if wanted:
            await conversation.resolve(approvals=wanted, yolo=False)
        plans = conversation.level.name != wanted  # This machine may not allow `auto`.
        if plans or leaves_plan:
            await conversation.choose(
                mode="plan" if plans else "agent", approvals=self._first_level if plans else wanted
            )
        if conversation.session and conversation.busy:
            mode = conversation.resolved.options.mode if conversation.resolved and (plans or leaves_plan) else None
            await conversation.session.adjust(mode=mode, yolo=False, approvals=conversation.level.name)
        return "Plan mode: changes wait for your approval" if plans else f"Approvals {wanted}: {LEVELS[wanted]}"
