"""Lines for zsh and PowerShell. The gate's parser knows bash alone, and is believed only where the shells agree.

They agree on programs with literal words, joined by `;`, `&&`, `||` and `|`, and a few cmdlets stand for programs.
Any other line counts as unparsed: it is never read-only, and no allow rule or "always" covers it. Its commands are
guessed, for deny rules and catastrophes.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from teatro_core.messages.tasks import SHELL_NAMES, ShellKind
from teatro_lib.policy.cmdlets import PIPED_PATHS, as_program
from teatro_lib.policy.shell import MAX_COMMANDS, MAX_LINE_LENGTH, parse_line
from teatro_lib.policy.syntax import literal_commands
from teatro_lib.policy.words import Command, Line, read_word

# Names that the shell takes for its own. Those that do as in bash are left out, such as `echo` and `pwd`.
_OWN_NAMES = {
    "zsh": """alias autoload bg bindkey break builtin bye chdir command compadd comparguments compcall compctl
        compdescribe compfiles compgroups compquote compset comptags comptry compvalues continue declare dirs disable
        disown echotc echoti emulate enable end eval exec exit export fc fg float foreach functions getln getopts hash
        history integer jobs kill let limit local log logout nocorrect noglob popd print printf private pushd pushln r
        read readonly rehash repeat return run-help sched set setopt shift source suspend test time times trap ttyctl
        typeset ulimit umask unalias unfunction unhash unlimit unset unsetopt vared wait whence where which-command
        zcompile zformat zle zmodload zparseopts zregexparse zstyle""",
    "powershell": """assembly base begin break catch chdir class clc clean clhy cli clp cls clv command configuration
        continue copy cpi cvpa data dbp default define del dir dynamickeyword dynamicparam ebp elseif end enum epal
        epcsv erase etsn exec exit exsn fc fhx filter finally fl foreach from ft fw gal gbp gc gcb gci gcm gcs gdr gerr
        ghy gi gin gjb gl gm gmo gp gps gpv group gsn gtz gu gv h help hidden history icm iex ihy ii inlinescript
        interface ipal ipcsv ipmo irm iwr md measure mi module move mp nal namespace ndr ni nmo nsn nv oh oss parallel
        param pause popd private process prompt public pushd r rbp rcjb rcsn rd rdr ren return ri rjb rmo rni rnp rp
        rsn rv rvpa sajb sal saps sbp scb sequence set si sl sls sp spjb spps static stz sv switch tabexpansion2 throw
        trap try type using var where wjb workflow""",
}
# A hyphen makes a cmdlet's name, a digit a number, and a leading `cd.` is a function.
_NAME = {
    "zsh": r"(?:[\w.-]*/)*\w[\w.+-]*",
    "powershell": r"(?!cd\.|.*\.(?i:ps1)$)(?:\.{0,2}/|[a-z][\w.-]*/)?(?:(?<=/)[\w./-]+|[a-z][a-z0-9_.]*)",
}
_WORD = {
    # `=name` is a program's path, `**` recurses, and `~` after `=` or `:` is left alone.
    # Empty quotes vanish before any of that, so they may only stand alone.
    "zsh": r"""(?s)''|""|(?!['"]*=|.*\*\*|.*[=:]~|~[^/])(?:[\w@%+=:,./~^*?-]|'[^']++'|"[^"$]++")++""",
    # A short flag is split at a dot or a colon, quotes end a word, wildcards differ, and `--%` ends parsing.
    "powershell": r"-\w[\w=/-]*+|--(?:\w[\w=:./+-]*+)?|[\w./][\w@%=:./+~^-]*+|"
    r"""(?!.~|.--%)(?:'[^'"]++(?<!\\)'|"[^"$]++")""",
}
_FOLDER = r"""(['"]?)(?!.*\.\.\.)[\w./][\w./ -]*\1"""

_QUOTED_OR_SEPARATOR = r"""'[^']*+'|"[^"]*+"|([;&|\n\r(){}])"""
_BLOCK_OF_TEXT = {
    "zsh": r"""(?ms)(?<!<)<<-? ?['"]?(\w++)['"]?(?P<rest>[^\n]*+).*?(?:^\t*+\1$|\Z)""",
    "powershell": r"""(?ms)@(['"])\n.*?(?:^\1@|\Z)(?P<rest>)""",
}
_ZSH_MODIFIERS = r"^(?:(?:noglob|nocorrect|-|repeat\s+\S+)\s+)*+=?"
_DELETERS = ("remove-item", "ri", "del", "erase", "rd")
_EQUIVALENTS = {"stop-computer": "shutdown", "restart-computer": "reboot", "stop-process": "kill"}


@lru_cache(maxsize=32)
def parse_for(shell: ShellKind, text: str) -> Line:
    """As `parse_line`."""
    line = parse_line(text)
    if reads_alike(shell, text):
        return line
    if shell == "powershell" and (commands := _with_cmdlets(text, line)):
        return replace(line, commands=commands)
    guesses = [command for piece in _pieces(shell, text) for command in parse_line(piece).commands]
    return replace(
        line,
        commands=list({command.words: command for command in guesses + line.commands}.values()),
        unparsed=f"it uses more of {SHELL_NAMES[shell]} than programs with literal words",
    )


def reads_alike(shell: ShellKind, text: str) -> bool:
    """Whether `shell` runs the very commands that bash would."""
    commands = _split(text)
    return bool(commands) and all(_is_program(shell, *words) for words in commands)


def _split(text: str) -> list[list[str]]:
    """PowerShell takes typographic quotes and dashes for plain ones, and a leading redirect for a program's name."""
    if parse_line(text).unparsed or re.search(r"[^ -~\t\n]|\\\n|[^ \t2]>|\S2>|(?:^|[;&|\n])[ \t]*+2?>", text):
        return []
    return literal_commands(text)


def _with_cmdlets(text: str, line: Line) -> list[Command]:
    """The commands of a line of programs and cmdlets that only read. Empty for any other line."""
    programs = {}
    for words in _split(text):
        if found := as_program(*words):
            programs[tuple(map(read_word, words))] = found
        elif not _is_program("powershell", *words):
            return []
    if not programs or re.search(PIPED_PATHS, text):
        return []
    return [each for command in line.commands for each in programs.get(command.words, [command])]


def _is_program(shell: ShellKind, name: str, *arguments: str) -> bool:
    if not re.fullmatch(_NAME[shell], name) or name in _OWN_NAMES[shell].split():
        return False
    if name == "cd" and not (len(arguments) == 1 and re.fullmatch(_FOLDER, arguments[0])):
        return False
    if shell == "powershell" and name in ("echo", "pwd") and any(word[0] == "-" for word in arguments):
        return False  # a cmdlet's flags can set variables
    return all(re.fullmatch(_WORD[shell], word) for word in arguments)


def _pieces(shell: ShellKind, text: str) -> Iterator[str]:
    """What lies between the operators and brackets of a line, reworded as bash would say it."""
    text = re.sub(_BLOCK_OF_TEXT[shell], r"\g<rest>", text[:MAX_LINE_LENGTH]).replace("${HOME}", "$HOME")
    if shell == "powershell":
        text = re.sub(r"(?i)\$\{?(?:env:)?home\b\}?", "$HOME", text.replace("`\n", " ").replace("`", ""))
        text = re.sub("[\u2013-\u2015]", "-", re.sub("[\u2018-\u201b]", "'", re.sub("[\u201c-\u201e]", '"', text)))
    marked = re.sub(_QUOTED_OR_SEPARATOR, lambda match: "\0" if match[1] else match[0], text)
    for piece in list(dict.fromkeys(map(str.strip, marked.split("\0"))))[:MAX_COMMANDS]:
        if shell == "zsh":
            yield re.sub(r"(?:\*{2,3}/)++\*?", "*", re.sub(_ZSH_MODIFIERS, "", piece))
        elif piece := re.sub(r"^(?:\$[\w:]++\s*+=|\.(?=\s))\s*", "", piece):
            yield piece
            yield from map(_as_unix, parse_line(piece.replace("\\", "/")).commands[:1])


def _as_unix(command: Command) -> str:
    """The usual program for a cmdlet that can do great harm. Any prefix of a flag's name stands for it."""
    import shlex

    name = command.program.lower()
    if name not in _DELETERS:
        return _EQUIVALENTS.get(name, "")
    flags = [text.lower().partition(":") for text in command.arguments if text.startswith("-")]
    recurses = any(len(flag) > 1 and "-recurse".startswith(flag) for flag, _, _ in flags)
    operands = (text.partition(":")[2] if text.startswith("-") else text for text in command.arguments)
    paths = (path for text in operands for path in text.split(",") if path)
    words = (path if re.fullmatch(r"[\w$~*./-]+", path) else shlex.quote(path) for path in paths)
    return " ".join(["rm", *(["-r"] if recurses else []), *words])
