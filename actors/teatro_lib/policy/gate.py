"""Decides whether a call runs, asks or is refused."""

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Inspection, Intent, ToolSpec
from teatro_core.util.project import is_within
from teatro_lib.own_code import own_code
from teatro_lib.policy import GIT_ROOT, GIT_ROOT_FOUND, REMOVED, path_rules, paths, unasked
from teatro_lib.policy.commands import OTHER_REPOSITORY, LineCheck
from teatro_lib.policy.exposure import exposure
from teatro_lib.policy.rules import ToolRules, is_disabled
from teatro_lib.policy.verdict import ON_A_TERMINAL, WITH_EDITS, WITH_YOLO, Findings, SessionContext, Verdict, quoted
from teatro_lib.toolkit.spec import BadArgumentsError

__all__ = ["SessionContext", "Verdict", "has_placeholder", "is_disabled", "judge", "url_spellings", "words_to_inspect"]

PLACEHOLDER_START = "[REDACTED:"
MAX_LEAKS_NAMED = 5


class _ShellOptions(msgspec.Struct, frozen=True):
    """The arguments of `bash` that bear on a verdict, converted as its host converts them."""

    job: int | None = None
    action: str | None = None
    unsandboxed: bool = False
    in_bash: bool = False


def words_to_inspect(
    spec: ToolSpec, call: ToolCall, options: TaskOptions, context: SessionContext
) -> tuple[str, ...] | None:
    """Returns None if the call can be judged as it is. Otherwise its host inspects it, and resolves these words."""
    if spec.effect == "none" or _refuse_tool(spec, options):
        return None
    if spec.commands and (PLACEHOLDER_START in call.arguments or PLACEHOLDER_START in context.folder):
        from teatro_lib.policy.real_paths import with_brackets, without_brackets

        return tuple(map(with_brackets, _check(spec, without_brackets(call), options, context).words))
    check = _check(spec, call, options, context)
    if check.is_browser:  # Only its host knows which site it concerns.
        return None if check.findings.refusals else ()
    if check.words or (check.publishes and not check.findings.refusals):
        return check.words
    if spec.urls and "fetches" in spec.traits and options.network_asks:  # It may be one of the session's servers.
        return ()
    # The host words the error for bad arguments.
    return () if spec.paths or spec.effect == "write" or check.values is None or has_placeholder(call) else None


def judge(
    spec: ToolSpec, call: ToolCall, inspection: Inspection | None, options: TaskOptions, context: SessionContext
) -> Verdict:
    """`inspection` is given whenever `words_to_inspect` asked for one."""
    if refusal := _refuse_tool(spec, options):
        return refusal
    if spec.effect == "none":
        return Verdict("allow", "it touches nothing")
    if inspection and inspection.path_values:
        return _judge_real_paths(spec, call, inspection, options, context)
    return _check(spec, call, options, context).conclude(inspection)


def _judge_real_paths(
    spec: ToolSpec, call: ToolCall, inspection: Inspection, options: TaskOptions, context: SessionContext
) -> Verdict:
    from teatro_lib.policy.real_paths import RealPaths

    real = RealPaths(inspection.path_values)
    inspected = set(map(real.text, words_to_inspect(spec, call, options, context) or ()))
    check = _check(spec, real.call(call), options, real.context(context))
    verdict = check.conclude(real.inspection(inspection))
    if verdict.action == "allow" and not inspected.issuperset(check.words):
        reason = "a secret's value changes which files it names"
        return Verdict("ask", reason, remedy=ON_A_TERMINAL, unconfined=verdict.unconfined)
    return real.masked(verdict)


def _refuse_tool(spec: ToolSpec, options: TaskOptions) -> Verdict | None:
    """Returns a refusal if no call of this tool may run."""
    name = spec.definition.name
    if options.policy.disabled and is_disabled(name, options.policy):
        return Verdict("deny", f"the tool {name} is disabled", remedy=f"teatro safety enable {name}")
    if options.mode == "chat":
        return Verdict("deny", "chat mode has no tools", remedy="use --mode agent")
    if "applies_plan" in spec.traits and options.dry_run:
        return Verdict("deny", "a dry run applies nothing", remedy="use --mode plan without --dry-run")
    if "applies_plan" in spec.traits and options.mode != "plan":
        return Verdict("deny", "the task is not in plan mode", remedy="use --mode plan")
    runs = spec.effect == "execute" and "shell" not in spec.traits and "fetches" not in spec.traits
    acts = runs or (spec.effect == "write" and options.mode != "plan")
    if acts and options.mode != "agent":
        return Verdict("deny", f"{options.mode} mode changes nothing", remedy="use --mode agent")
    return None


_latest: "_Check | None" = None


def _check(spec: ToolSpec, call: ToolCall, options: TaskOptions, context: SessionContext) -> "_Check":
    """The same call comes several times in a row, so the latest check is kept."""
    global _latest
    check = _latest
    if check is None or check.subject != (spec, call.arguments, options, context):
        check = _latest = _Check(spec, call.arguments, options, context)
    return check


class _Check:
    """Finds all that can be said of a call before it is inspected."""

    def __init__(self, spec: ToolSpec, arguments: str, options: TaskOptions, context: SessionContext) -> None:
        self.subject = (spec, arguments, options, context)
        self.spec, self.options, self.context = spec, options, context
        self.is_shell = "shell" in spec.traits
        self.is_browser = "browser" in spec.traits
        self.publishes = "publishes" in spec.traits
        self.findings = Findings()
        self.words: tuple[str, ...] = ()
        self.reshaping: LineCheck | None = None
        self.removed: list[str] = []
        self.is_auto = unasked.runs_commands(options, context)
        self.must_stay_inside = self.changes_nothing = self.is_git = self.is_unread = False
        self.values = _decode(arguments)
        try:
            shell = msgspec.convert(self.values if self.is_shell else {}, _ShellOptions, strict=False)
        except msgspec.ValidationError:
            self.values = None
            return
        if self.values is None or (shell.job and shell.action != "input"):
            return
        if self.is_browser and any(PLACEHOLDER_START.lower() in _host_of(url) for url in self.texts(spec.urls)):
            self.findings.refuse("a secret cannot be part of a site's name, which is shown and recorded")
        if "git" in spec.traits:
            from teatro_lib.policy.git_tools import check_git_call

            try:
                self.is_git = check_git_call(spec, arguments, options, context, self.findings)
            except BadArgumentsError:
                self.values = None
        rules = ToolRules(spec, options.policy, self.findings)
        reads, named = [], []
        dialect = options.shell_of(shell.in_bash or not self.is_shell)
        for text in self.texts(spec.commands):
            line = LineCheck(text, rules, options, context, shell.unsandboxed, bool(shell.job), dialect)
            if line.leaves and (shell.unsandboxed or len(line.line.commands) > 1):
                rules.allowances = [rule for rule in rules.allowances if not rule.confined]
            line.run()
            if options.policy.rules:
                path_rules.check_line(line)
            self.publishes |= line.pushes
            self.is_unread = dialect != "bash" and bool(line.line.unparsed)
            self.changes_nothing = self.is_shell and not shell.job and line.changes_nothing
            self.reshaping = line if line.reshaper else self.reshaping
            reads += line.reads
            named += line.named
            self.removed += line.auto.removed if line.auto else ()
        findings = self.findings
        runs_unasked = not (options.yolo or findings.refusals or findings.mandatory or findings.questions)
        needs_real_paths = (findings.unconfined or self.is_auto) and not findings.mandatory
        self.must_stay_inside = bool(reads) and (runs_unasked or needs_real_paths)
        named += [REMOVED + word for word in self.removed]
        words = [] if findings.refusals else named + (reads if self.must_stay_inside else [])
        self.words = tuple(dict.fromkeys(word for word in words if "\0" not in word))

    def texts(self, names: tuple[str, ...]) -> list[str]:
        holders = [self.values or {}]
        if self.is_browser and isinstance(steps := holders[0].get("steps"), list):
            holders += [step for step in steps if isinstance(step, dict)]
        return list(_strings([holder.get(name) for holder in holders for name in names]))

    def conclude(self, inspection: Inspection | None) -> Verdict:
        failure = inspection.failure if inspection else ""
        if self.values is None and not failure:
            return Verdict("deny", "its arguments are not valid")
        before = self.findings
        findings = Findings(
            before.refusals[:], before.mandatory[:], before.questions[:], before.grounds[:], before.unconfined
        )
        intent = inspection.intent if inspection else Intent()
        if "applies_plan" in self.spec.traits:
            if failure:  # It is never allowed unasked, not even to report this.
                return Verdict("deny", failure)
            findings.require_approval("only the user ends plan mode")
        if self.is_shell:
            self.check_command_paths(intent, findings)
            if inspection and self.reshaping:
                self.check_reshaped(self.reshaping, inspection, findings)
        else:
            self.check_tool(intent, findings, bool(failure))
        if inspection and inspection.leaks:
            self.check_leaks(inspection.leaks, findings)
        if intent.unscanned:
            findings.require_approval("it publishes too much to be searched for secrets")
        for secret in inspection.secrets if inspection else ():
            goes_home = (
                bool(intent.writes) and self.spec.effect == "write" and set(intent.writes) <= set(secret.sources)
            )
            allowed = secret.allowed and not self.is_unread  # The vault's patterns were matched as bash reads the line.
            if not (allowed or goes_home or (self.options.yolo and secret.kind == "project")):
                remedy = {"project": ["run with --yolo"], "vault": [f"run `teatro vault allow {secret.label}`"]}
                where = f" on {' and '.join(secret.sites or intent.sites)}" if intent.sites else ""
                findings.require_approval(f"it uses the secret {secret.label}{where}", *remedy.get(secret.kind, []))
        if failure and not findings.refusals and not findings.mandatory:
            return Verdict("allow", "it only reports a failure")
        return replace(findings.verdict(self.options.yolo), changes_nothing=self.changes_nothing)

    def check_reshaped(self, line: LineCheck, inspection: Inspection, findings: Findings) -> None:
        for path in inspection.secret_files:
            if path in inspection.intent.reads or line.searches_every_file:
                name, mode = paths.shown(path, self.options), self.options.mode
                reason = f"{quoted(line.reshaper)} reshapes {name}, whose secrets could then not be masked"
                if mode == "agent":
                    findings.ask(reason)
                else:
                    findings.refuse(f"{mode} mode runs only read-only commands, and {reason}")

    def check_leaks(self, leaks: tuple[str, ...], findings: Findings) -> None:
        places = ", ".join(leaks[:MAX_LEAKS_NAMED])
        if len(leaks) > MAX_LEAKS_NAMED:
            places += f" and {len(leaks) - MAX_LEAKS_NAMED} more places"
        findings.require_approval(
            f"it may publish a secret, in {places}"
        )  # Only the user can tell a real one from a fixture.

    def check_command_paths(self, intent: Intent, findings: Findings) -> None:
        options = self.options
        roots = {path for path in intent.reads if path.endswith(GIT_ROOT_FOUND)}
        is_known = bool(roots) and roots <= {root + GIT_ROOT_FOUND for root in options.roots}
        if self.is_auto and not findings.unconfined:
            self.check_undo(intent, {root.removesuffix(GIT_ROOT_FOUND) for root in roots}, findings)
        elif any(word.endswith(GIT_ROOT) for word in self.words) and not is_known:
            (findings.ask if options.mode == "agent" else findings.refuse)(OTHER_REPOSITORY)
        for path in intent.reads:
            if pattern := paths.hiding_pattern(path, options):
                findings.refuse(f"{paths.shown(path, options)} is a blocked path ({pattern})")
            elif self.must_stay_inside and paths.is_private(path, options):
                findings.require_approval(f"{path} may hold credentials")
            elif paths.is_skill_file(path, options) and (self.changes_nothing or not findings.unconfined):
                continue  # The sandbox keeps it from being changed.
            elif self.must_stay_inside and not (intent.own_scratch or paths.is_inside(path, options)):
                reason = f"{path} is outside the project"
                if findings.unconfined:
                    findings.require_approval(reason)
                elif not self.is_auto:
                    findings.ask(reason)
                elif not (path in roots or path.endswith(GIT_ROOT) or unasked.is_scratch(path, options)):
                    findings.ask_unless_granted(self.context, reason, f"path {path}")

    def check_undo(self, intent: Intent, repositories: set[str], findings: Findings) -> None:
        """Asks, under `auto`, where the host has found that a command reaches what no checkpoint holds."""
        for root in repositories:
            if root not in ("/", *self.options.roots) and not unasked.is_scratch(root, self.options):
                name = paths.shown(root, self.options)
                reason = f"it changes the repository in {name}, {unasked.NO_UNDO}"
                findings.ask_unless_granted(self.context, reason, f"git in {name}")
        if intent.beyond_undo:
            # A name means another path in another folder.
            places = dict.fromkeys(os.path.normpath(os.path.join(self.context.folder, word)) for word in self.removed)
            names = " ".join(paths.shown(place, self.options) for place in places)
            is_sweeping = not places.keys().isdisjoint(self.options.roots)
            reason = f"it removes {intent.beyond_undo}, {unasked.NO_UNDO}"
            findings.ask_unless_granted(self.context, reason, "" if is_sweeping else f"remove {names}")

    def check_tool(self, intent: Intent, findings: Findings, fails: bool) -> None:
        spec, options, name = self.spec, self.options, self.spec.definition.name
        rules = ToolRules(spec, options.policy, findings)
        urls = self.texts(spec.urls)
        if rules.restrictions:
            hosts = [spelling for url in (*urls, *intent.addresses) for spelling in url_spellings(url)]
            real = [spelling for path in intent.reads + intent.writes for spelling in _spellings(path, options)]
            marked = spec.paths + spec.urls + spec.commands
            others = _strings(self.values) if spec.effect == "read" or not (marked or real) else self.texts(marked)
            rules.restrict(["", *real, *hosts, *others])
        allowed = [self.check_path(path, intent, rules, fails) for path in {*intent.reads, *intent.writes}]
        if spec.effect == "read" or self.is_git or fails or "applies_plan" in spec.traits:
            return
        if self.is_browser:
            from teatro_lib.policy.sites import FILE_READER, check_sites

            check_sites(intent, rules, options, self.context)
            if intent.reads:  # What the rules keep the model from reading, it may not upload.
                spelled = [spelling for path in intent.reads for spelling in _spellings(path, options)]
                ToolRules(FILE_READER, options.policy, findings).restrict(spelled)
            return
        if options.mode == "plan" and "fetches" not in spec.traits:
            if not intent.writes or not all(map(options.root_of, intent.writes)):
                findings.refuse("plan mode only stages changes to the project's files", "use --mode agent")
            findings.grounds.append("plan mode only stages it")
            return
        allowed += [bool(rules.allowance([_plain_url(url)], is_url=True)) for url in urls]
        if not allowed:
            allowed = [bool(rules.allowance([text])) for text in list(_strings(self.values)) or [""]]
        scope = " ".join([name, *map(_host_of, urls)])
        is_edit = spec.effect == "write" or "subagent" in spec.traits
        if all(allowed):
            return
        if "runs_project" in spec.traits and (exposed := exposure(options, self.context)):
            findings.require_approval(*exposed)
        elif intent.is_own_server and "fetches" in spec.traits:
            findings.grounds.append("it is one of the session's own servers")
        elif "runs_project" in spec.traits and self.is_auto:
            findings.grounds.append(unasked.AUTO_GROUND)
        elif options.approvals != "ask" and not options.yolo and is_edit:
            if objection := unasked.objection_to_edit(intent, options):
                findings.ask_unless_granted(self.context, objection, "" if intent.beyond_undo else scope)
            else:
                findings.grounds.append(f"the level {options.approvals} lets it change the project's files")
        else:
            reason = "it changes files" if intent.writes else f"{name} is not read-only"
            # A rule for every call would reach too far for a tool that takes paths or addresses.
            rule = "" if intent.reads or intent.writes or urls else rules.suggestion("re:.*")
            flag = WITH_EDITS if is_edit and not unasked.objection_to_edit(intent, options) else WITH_YOLO
            findings.ask_unless_granted(self.context, reason, scope, rule, flag)

    def check_path(self, path: str, intent: Intent, rules: ToolRules, fails: bool) -> bool:
        """Returns whether an allow rule covers the path."""
        options, findings, name = self.options, rules.findings, paths.shown(path, self.options)
        writes = path in intent.writes
        reads_skill = self.spec.effect == "read" and paths.is_skill_file(path, options)
        but_not = "" if self.is_browser else None  # A rule for all of a browser's calls is about sites.
        allowed = bool(rules.allowances and rules.allowance(_spellings(path, options), but_not))
        allowed |= path_rules.check_path(path, writes, options, findings)
        if pattern := paths.hiding_pattern(path, options):
            findings.refuse(f"{name} is a blocked path ({pattern})")
        elif writes and not paths.is_writable(path, options):
            findings.refuse(f"{name} is outside the writable paths of policy.json")
        elif paths.is_private(path, options):
            findings.require_approval(f"{name} may hold credentials")
        elif writes and not fails and paths.is_control_file(path, options):
            findings.require_approval(
                f"what is written to {name} may run or loosen the rules later, outside the sandbox"
            )
        elif writes and not fails and own_code(options.policy.installation, options.roots).covers(path):
            findings.require_approval(f"{name} is part of Teatro's own installation, which runs outside the sandbox")
        elif any(is_within(path, hidden) for hidden in options.sandbox.hidden):
            findings.require_approval(f"{name} is hidden by the sandbox's settings")
        elif not (allowed or intent.own_scratch or paths.is_inside(path, options) or reads_skill):
            findings.require_approval(f"{path} is outside the project", f"add a rule: {rules.suggestion(path)}")
        return allowed


@lru_cache(maxsize=8)
def _decode(arguments: str) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(arguments, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None


def has_placeholder(call: ToolCall) -> bool:
    if "\\u" in call.arguments:  # JSON may spell any letter as an escape
        return any(PLACEHOLDER_START in text for text in _strings(_decode(call.arguments)))
    return PLACEHOLDER_START in call.arguments


def _strings(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)


def _spellings(path: str, options: TaskOptions) -> list[str]:
    """Lists how a rule may write a real path. Each also comes with a slash, so that `src/` covers `src`."""
    spellings, home = [path], options.policy.home
    if is_within(path, options.project):
        spellings += [paths.shown(path, options), "./" + paths.shown(path, options)]
    if home and is_within(path, home):
        spellings.append("~" + path[len(home) :])
    return spellings + [spelling + "/" for spelling in spellings]


def url_spellings(url: str) -> tuple[str, str]:
    """A rule may write an address with its scheme or without."""
    plain = _plain_url(url)
    return plain, plain.partition("://")[2]


def _host_of(url: str) -> str:
    return _plain_url(url).split("/")[2]


def _plain_url(url: str) -> str:
    """Returns `scheme://host/rest`, in lower case up to the path. It drops a user name, which can pose as a host."""
    scheme, mark, rest = url.strip().partition("://")
    if not mark:
        scheme, rest = "https", scheme
    end = min((rest.index(stop) for stop in "/?#\\" if stop in rest), default=len(rest))
    host = rest[:end].rpartition("@")[2].rstrip(".")
    return f"{scheme.lower()}://{host.lower()}/{rest[end:].removeprefix('/')}"
