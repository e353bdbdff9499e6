"""Chooses the tier for `--model auto` from a prompt's words alone."""

from teatro_lib.settings.schema import Tier

LONG_PROMPT_WORDS = 250
SHORT_PROMPT_WORDS = 30
HARD_STEMS = (
    *("architect", "redesign", "design", "refactor", "migrat", "rewrit", "concurren", "deadlock", "race"),
    *("security", "vulnerab", "audit", "optimi", "investigat", "debug", "flaky", "intermittent", "leak"),
)
CHANGE_WORDS = {"add", "build", "change", "create", "fix", "implement", "make", "remove", "review", "update", "write"}
CHORE_WORDS = {"typo", "typos", "spelling", "rename", "summarise", "summarize", "translate"}
QUESTION_WORDS = {"what", "what's", "where", "which", "who", "when", "is", "are", "does", "list", "show", "count"}
NEAREST: dict[Tier, tuple[Tier, ...]] = {
    "fast": ("fast", "standard", "strong"),
    "standard": ("standard", "strong", "fast"),
    "strong": ("strong", "standard", "fast"),
}


def tier_for(prompt: str) -> tuple[Tier, str]:
    """Returns the tier, and why. In doubt it is `standard`: a model that is too weak costs more than it saves."""
    words = [word.strip(".,;:!?\"'`()").lower() for word in prompt.split(maxsplit=LONG_PROMPT_WORDS)]
    if len(words) > LONG_PROMPT_WORDS:
        return "strong", "the prompt is long"
    if hard := next((word for word in words if word.isalpha() and word.startswith(HARD_STEMS)), None):
        return "strong", f'the prompt says "{hard}"'
    if 0 < len(words) <= SHORT_PROMPT_WORDS:
        changes = sum(word in CHANGE_WORDS for word in words)
        if changes <= 1 and (chore := next((word for word in words if word in CHORE_WORDS), None)):
            return "fast", f'the prompt is short and says "{chore}"'
        if not changes and words[0] in QUESTION_WORDS:
            return "fast", "the prompt is a short question"
    return "standard", "nothing marks the task as very small or very hard"
