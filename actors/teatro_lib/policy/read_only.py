"""Which commands only read, and which files they name. An unknown program or flag is not read-only."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from teatro_lib.policy.flags import parse_flags
from teatro_lib.policy.git import git_reads
from teatro_lib.policy.words import Command, Word
from teatro_lib.policy.wrappers import is_system_program

Files = list[Word] | None

# No argument makes these write, run a program or show a file.
HARMLESS = frozenset(
    ": arch basename dirname echo expr false groups id nproc pwd seq sleep tr true type uname uptime which whoami".split()  # noqa: E501, SIM905
)
# Those whose version the project cannot choose, as it can for yarn, cargo and go.
VERSIONED = frozenset(("bash", "gcc", "git", "make", "node", "npm", "python", "python3", "rg", "ruby", "uv"))
# Every operand is a file, and no flag at all writes or runs a program. Flags that follow links are left out.
READERS = {
    "cat": "-AbeEnstTuv --number --show-all",
    "cksum": "",
    "cmp": "-bls -n=",
    "column": "-tx -cs=",
    "comm": "-123i",
    "cut": "-ns -bcdf= --complement --delimiter= --fields=",
    "df": "-hHiklPT",
    "du": "-abchkmsx -d= --max-depth= --exclude= --apparent-size",
    "fold": "-bs -w=",
    "head": "-qv -# -cn= --lines= --bytes=",
    "hexdump": "-Cbcvx -ns=",
    "ls": "-1aABcCdfFgGhiklmnopqQrRsStuUvxX -I= --all --color? --group-directories-first --sort= --time-style=",
    "md5sum": "-b",
    "nl": "-bnsvw=",
    "od": "-abcdxv -AjNt=",
    "paste": "-s -d=",
    "readlink": "-efmn",
    "realpath": "-ems --relative-to=",
    "rev": "",
    "sha1sum": "-b",
    "sha256sum": "-b",
    "shasum": "-a=",
    "stat": "-ft -c= --format= --printf=",
    "strings": "-a -n=",
    "tac": "",
    "tail": "-qv -# -cn= --lines= --bytes=",
    "wc": "-clmwL --lines --words --bytes",
}
# These have other flags that do.
CAREFUL_READERS = {
    "base64": "-d -w= --decode",
    "diff": "-abBciqsuwy -UW= --brief --color? --unified? --side-by-side",
    "file": "-bi --mime --mime-type --brief",
    "sort": "-bdfghMnrsuVz -kt= --unique --reverse --numeric-sort --key=",
    "tree": "-adfFhipsC -ILP= --dirsfirst --gitignore --noreport --prune",
}
GREP = """-abcEFGhHiIlLnoPqrsvwxzZ -# -ABCefm= --color? --colour? --include= --exclude= --exclude-dir= --recursive
    --line-number --ignore-case --count --files-with-matches --only-matching --invert-match --word-regexp --max-count=
    --extended-regexp --fixed-strings --context= --binary-files= --null --quiet"""
RIPGREP = """-0abcFHiIlnNopPqsSuUvwx -ABCdefgmMrtT= --files --hidden --no-ignore --no-heading --heading --line-number
    --ignore-case --smart-case --count --count-matches --files-with-matches --files-without-match --fixed-strings
    --only-matching --word-regexp --invert-match --multiline --json --vimgrep --stats --type-list --column --pcre2
    --no-filename --with-filename --glob= --iglob= --type= --type-not= --color= --context= --max-count= --max-depth=
    --max-columns= --sort= --replace= --regexp="""
FIND_TESTS = """! ( ) -a -and -o -or -not -print -print0 -prune -quit -ls -empty -depth -xdev -executable -readable
    -true -false -name= -iname= -path= -ipath= -wholename= -regex= -iregex= -regextype= -type= -size= -mtime= -mmin=
    -ctime= -newer= -newermt= -perm= -user= -maxdepth= -mindepth= -printf=""".split()  # noqa: SIM905


def files_read(command: Command) -> Files:
    """The words that name files, or None unless the command only reads."""
    if not is_system_program(command):
        return None
    name, words = command.program, command.words[1:]
    if name in HARMLESS:
        return [word for word in words if word.glob and word.known]
    if not all(word.known for word in words):
        return [] if name == "printf" and _printf(words[:1]) is not None else None
    if name in VERSIONED and (command.arguments == ["--version"] or command.text in ("node -v", "npm -v")):
        return []
    if name in READERS or name in CAREFUL_READERS:
        parsed = parse_flags(words, READERS.get(name) or CAREFUL_READERS.get(name, ""), any_glob=name in READERS)
        if parsed is None:
            return None
        # Where flags end at the first operand, as on macOS, the value of a later one is a file.
        late = words[words.index(parsed.operands[0]) :] if parsed.operands else ()
        return parsed.operands + [word for word in late if not word.text.startswith("-")]
    return SPECIAL[name](words) if name in SPECIAL else None


def _search(words: Sequence[Word], known: str, any_glob: bool) -> Files:
    parsed = parse_flags(words, known, any_glob=any_glob)
    if parsed is None:
        return None
    has_pattern = parsed.flags.keys().isdisjoint(("-e", "-f", "--regexp", "--files"))
    # A glob may expand to more operands, or to a flag that takes the pattern's place.
    shifts = any(word.glob and (n == 0 or word.text[0] in "*?[") for n, word in enumerate(parsed.operands))
    return parsed.operands[1 if has_pattern and not shifts else 0 :] + parsed.flags.get("-f", [])


def _one_input(words: Sequence[Word], known: str) -> Files:
    """A second operand would be the output."""
    parsed = parse_flags(words, known, stop_at_operand=True)
    return parsed.operands if parsed and len(parsed.operands) < 2 and not any(word.glob for word in words) else None


def _no_files(words: Sequence[Word], known: str, operand: str = "") -> Files:
    parsed = parse_flags(words, known)
    return [] if parsed and all(re.fullmatch(operand, word.text) for word in parsed.operands) else None


def _scripted(words: Sequence[Word], known: str, is_safe: Callable[[str], object], any_order: bool = False) -> Files:
    """A program whose script is its first operand, or follows `-e`."""
    parsed = parse_flags(words, known, stop_at_operand=not any_order)
    if parsed is None or any(word.text.startswith(tuple("-*?[") if word.glob else "-") for word in parsed.operands):
        return None
    scripts, files = parsed.flags.get("-e"), parsed.operands
    if not scripts:
        scripts, files = files[:1], files[1:]
    return files if all(is_safe(script.text) and not script.glob for script in scripts) else None


@cache
def _safe_sed() -> re.Pattern[str]:
    """Scripts that print, delete, quit and substitute, with none of the commands and flags that reach files."""

    def regex(end: str) -> str:
        return rf"(?:[^{end}\\\[\n]|\\[^\n]|\[\^?+\]?+(?:\[:[a-z]+:\]|[^\]\[{end}\\\n])*+\])*+[{end}]"

    address = rf"(?:[0-9]++|\$|/{regex('/')})"
    substitute = "|".join(rf"s[{end}]{regex(end)}(?:[^{end}\\\n]|\\[^\n])*+[{end}][gpI0-9]*+" for end in "/|#")
    command = rf" *+(?:{address}(?:,\+?{address})?)? *+!?(?:[pdq=]|{substitute}) *+"
    return re.compile(rf"{command}(?:;{command})*+;?")


def _is_safe_awk(program: str) -> bool:
    reaches_out = re.search(r"system|getline|extension|ARG[CV]|SYMTAB|@|\||\\\r?\n", program.replace("||", " "))
    return not reaches_out and ">" not in program.partition("print")[2]


def _find(words: Sequence[Word]) -> Files:
    paths = []
    rest = iter(words)
    in_tests = False
    for word in rest:
        if word.text + "=" in FIND_TESTS:
            in_tests, value = True, next(rest, None)
            if value is None or value.glob:
                return None
        elif word.text in FIND_TESTS and not word.text.endswith("="):
            in_tests = True
        elif in_tests or word.text.startswith("-") or (word.glob and word.text[0] in "*?["):
            return None
        else:
            paths.append(word)
    return paths


def _printf(words: Sequence[Word]) -> Files:
    """`-v` and `%n` assign to a variable."""
    if not words or not words[0].known or words[0].glob or re.search(r"^-|%[^a-zA-Z]*[hjlLtz]*n", words[0].text):
        return None
    return [word for word in words if word.glob]


def _test(words: Sequence[Word]) -> Files:
    """`-v` evaluates an array's subscript."""
    return None if any(word.glob or word.text in ("-v", "-R") for word in words) else []


def _cd(words: Sequence[Word]) -> Files:
    """The folder is checked along with the line's other folders."""
    return [] if len(words) == 1 and not words[0].glob and not words[0].text.startswith("-") else None


SPECIAL: dict[str, Callable[[Sequence[Word]], Files]] = {
    "[": _test,
    "awk": lambda words: _scripted(words, "-Fv=", _is_safe_awk),
    "cd": _cd,
    "command": lambda words: [] if words and words[0].text in ("-v", "-V") else None,
    "date": lambda words: _no_files(words, "-uR -I? --utc --iso-8601?", r"\+.*"),
    "egrep": lambda words: _search(words, GREP, any_glob=True),
    "fgrep": lambda words: _search(words, GREP, any_glob=True),
    "find": _find,
    "free": lambda words: _no_files(words, "-bghkm"),
    "git": git_reads,
    "grep": lambda words: _search(words, GREP, any_glob=True),
    "hostname": lambda words: _no_files(words, "-fs"),
    "jq": lambda words: _scripted(
        words, "-acjnrsSMC --raw-output --tab", lambda text: not re.search(r"\b(?:import|include)\s*[\"#]", text), True
    ),
    "printenv": lambda words: _no_files(words, "", r"\w+"),
    "printf": _printf,
    "ps": lambda words: _no_files(words, "-Aaefuwx -op=", r"[auxw]+"),
    "rg": lambda words: _search(words, RIPGREP, any_glob=False),
    "sed": lambda words: _scripted(words, "-Enr -e= --quiet", _safe_sed().fullmatch),
    "test": _test,
    "uniq": lambda words: _one_input(words, "-cdiu"),
    "xxd": lambda words: _one_input(words, "-p -cgls="),
}
KNOWN_PROGRAMS = frozenset((*HARMLESS, *VERSIONED, *READERS, *CAREFUL_READERS, *SPECIAL))
