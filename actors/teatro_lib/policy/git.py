"""What a git command does."""

from collections.abc import Sequence

from teatro_lib.policy.flags import parse_flags
from teatro_lib.policy.words import Word

GLOBAL_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")
DIFF = """-abpRsuwz -BCMU? -GS= --stat? --numstat --shortstat --dirstat? --summary --name-only --name-status --raw
    --patch --no-patch --cached --staged --check --quiet --exit-code --color? --no-color --word-diff? --color-words?
    --unified= --diff-filter= --ignore-all-space --ignore-space-change --ignore-blank-lines --no-ext-diff --no-renames
    --find-renames? --merge-base --relative? --minimal --patience --histogram --compact-summary --function-context"""
LOG = f"""{DIFF} -# -gi -nL= --oneline --graph --all --decorate? --no-decorate --pretty? --format? --abbrev-commit
    --abbrev? --date= --since= --until= --after= --before= --author= --committer= --grep= --max-count= --skip= --follow
    --reverse --merges --no-merges --first-parent --branches? --tags? --remotes? --left-right --cherry-pick --count
    --topo-order --date-order --parents --not"""
LISTING = "-l --list --contains? --merged? --no-merged? --points-at= --sort= --format= --color? --no-color"
READING = {
    "blame": "-CelMpstw -L= --porcelain --line-porcelain --date=",
    "cat-file": "-epst",
    "check-ignore": "-nqv",
    "count-objects": "-vH",
    "describe": "--tags --always --long --all --dirty? --abbrev? --exact-match --match=",
    "diff": DIFF,
    "diff-tree": f"{DIFF} -r --no-commit-id",
    "for-each-ref": "--sort= --format= --count=",
    "grep": "-cEFhiIlLnoPqvw -ABCe= --cached --name-only --line-number --ignore-case --count",
    "log": LOG,
    "ls-files": "-cdimostuz --others --cached --modified --deleted --ignored --exclude-standard --stage",
    "ls-tree": "-dlrtz --name-only --full-tree",
    "merge-base": "--is-ancestor --fork-point --all",
    "reflog show": LOG,
    "remote get-url": "--all --push",
    "rev-list": LOG,
    "rev-parse": """-q --abbrev-ref? --short? --verify --quiet --show-toplevel --show-prefix --git-dir --git-common-dir
        --is-inside-work-tree --symbolic-full-name""",
    "shortlog": "-ens --all --no-merges --since= --summary --numbered",
    "show": LOG,
    "show-ref": "--heads --tags --verify",
    "stash list": LOG,
    "stash show": DIFF,
    "status": "-bsvz -u? --short --branch --porcelain? --ignored? --untracked-files?",
    "worktree list": "-v --porcelain",
}
# With an operand these create or change something, unless one of the flags in the second place is given.
LISTERS = {
    "branch": (f"{LISTING} -arv --all --remotes --verbose --show-current", ("--list", "--contains", "--merged")),
    "config": ("-l --list --get --get-all --get-regexp --local --show-origin", ("--get", "--get-all", "--get-regexp")),
    "reflog": ("-# -n= --oneline --all --date=", ()),
    "remote": ("-v --verbose", ()),
    "tag": (f"{LISTING} -n?", ("-l", "--list", "--contains", "--merged")),
}


def split_git(words: Sequence[Word]) -> tuple[Sequence[Word], Sequence[Word]]:
    """Git's arguments as its own options, and the subcommand with what follows it."""
    n = 0
    while n < len(words) and words[n].text.startswith("-"):
        n += 2 if words[n].text in GLOBAL_WITH_VALUE else 1
    return words[:n], words[n:]


def git_folders(words: Sequence[Word]) -> list[Word] | None:
    """The folders given with `-C`. None if git has any other option that matters."""
    parsed = parse_flags(split_git(words)[0], "-P -C= --no-pager --no-optional-locks")
    return parsed.flags.get("-C", []) if parsed else None


def git_reads(words: Sequence[Word]) -> list[Word] | None:
    rest = split_git(words)[1]
    if not rest or git_folders(words) is None:
        return None
    pair = " ".join(word.text for word in rest[:2])
    name, rest = (pair, rest[2:]) if pair in READING else (rest[0].text, rest[1:])
    if name in LISTERS:
        known, listing = LISTERS[name]
        parsed = parse_flags(rest, known, stop_at_operand=name == "config")
        if parsed is None or (name == "config" and (len(parsed.operands) > 1 or any(word.glob for word in rest))):
            return None
        return None if parsed.operands and parsed.flags.keys().isdisjoint(listing) else []
    parsed = parse_flags(rest, READING[name]) if name in READING else None
    if parsed is None:
        return None
    if name == "grep" and "-e" not in parsed.flags:
        return parsed.operands[1:]
    # A revision is taken for a path too, which does no harm. `HEAD:.env` names a file after its colon.
    named = parsed.operands + parsed.flags.get("-L", [])
    return parsed.operands + [Word(word.text.rpartition(":")[2]) for word in named if ":" in word.text]


def discards_work(words: Sequence[Word]) -> bool:
    """Whether it may throw away changes that no commit holds."""
    name, *arguments = [word.text for word in split_git(words)[1]] or [""]

    def has(letters: str, *names: str) -> bool:
        for text in arguments:
            if text.startswith("--"):
                if len(text) > 2 and any(name.startswith(text) for name in names):  # git accepts abbreviations
                    return True
            elif text.startswith("-") and not set(letters).isdisjoint(text):
                return True
        return False

    match name:
        case "clean" | "checkout-index" | "read-tree":
            return True
        case "checkout":
            return arguments[:1] != ["-b"] or has("f", "--force")
        case "restore":
            return not has("S", "--staged") or has("W", "--worktree")
        case "reset":
            return has("", "--hard", "--merge")
        case "merge" | "cherry-pick" | "rebase" | "revert":
            return has("", "--abort", "--skip")
        case "stash":
            return "drop" in arguments or "clear" in arguments
        case "branch":
            return has("DMf", "--force")
        case "switch" | "rm" | "mv" | "worktree" | "submodule":
            return has("f", "--force", "--discard-changes")
    return False
