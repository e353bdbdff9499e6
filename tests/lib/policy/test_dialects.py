"""The gate under zsh and PowerShell. The real shells judge what it takes for granted about them."""

import os
import random
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from teatro_core.messages.tools import SecretUse
from teatro_lib.policy.dialects import parse_for, reads_alike

both = pytest.mark.parametrize("shell", ["zsh", "powershell"])
DIFFERENT = {
    "zsh": [
        *("ls *(e:'touch x':)", "cat =ls", "cat **/*", "path=src ls", "printf %d 'a[$(touch x)]'", "test -v a"),
        *("echo ${(e)x}", "echo $x", "< file", "cd a b", "cd +1", "eval 'ls =x'", "time ls", "ls &!", "echo hi > out"),
        *("cat ''~/x", 'cat ""~root/x', "cat *''*/x", "cat 'a\nb'/**/x"),
    ],
    "powershell": [
        *("echo \\; touch x", "echo 'a\u2019; touch x; \u2018b'", "ls\rtouch x", "ls (touch x)", "ls a,b", "ls @x"),
        *("ls --% %HOME%", "ls '--%'", "ls -a.b", "ls 'a'b", "cat *", "type /etc/passwd", "echo x -ov y", "cd env:"),
        *("ls {touch x}", "ls `; touch x", "cd..", "Get-Item x", "ls ''", "CI=1 ls", "cat '~/x'"),
        *("ls; >/dev/null ls", "./x.PS1", "Get-Content env:KEY", "Get-Content *", "Get-Content a,/b", "Get-Content ~"),
        *("Get-Content a -OutVariable b", "Get-Content a b", "Get-Content link/../a", "Get-Content $a"),
        *(
            "echo / | Get-ChildItem",
            "Get-ChildItem |select-string a",
            "Get-ChildItem -Recurse -Name",
            "Test-Path -Path",
        ),
        *(
            "Get-ChildItem -Filter ../*",
            "Get-ChildItem -FollowSymlink",
            "Get-Location; Remove-Item a",
            "Get-Content 1kb",
        ),
        *("Select-Object -Property Delete", "Select-String -Path a b /c", "Get-Content 'a[b]'", "Get-Content -Pa /a"),
        *("Get-ChildItem -Recurse outside.txt", "Get-ChildItem -Depth 2 -Path outside.txt"),
    ],
}


def using(gate, shell, **rules):
    gate.rules(**rules)
    gate.options = replace(gate.options, shell=shell)


@both
def test_plain_lines_are_judged_as_in_bash(gate, shell):
    using(gate, shell, allow=["npm test"])
    assert gate.shell("cd src && grep -rn 'a b' . 2>/dev/null | head -5").changes_nothing
    for line in ("ls -la src", "npm test -- --watch=false"):
        assert gate.shell(line).action == "allow"
    assert gate.shell("cat ../other").action == "ask"
    assert gate.shell("make build").scopes == ("make build",)
    assert gate.shell("make build", granted=["make build"]).action == "allow"
    assert gate.shell("ls", exported=["DOTNET_STARTUP_HOOKS"]).action == "ask"


@both
def test_a_line_that_may_be_read_differently_is_never_waved_through(gate, shell):
    using(gate, shell, allow=["re:.*"])
    for line in DIFFERENT[shell]:
        verdict = gate.shell(line, granted=["ls", "cat", "touch", "echo"])
        assert (verdict.action, verdict.scopes, verdict.changes_nothing) == ("ask", (), False), line
        assert gate.shell(line, mode="ask").action == "deny", line
        assert gate.shell(line, yolo=True).action == "allow", line
    assert gate.call("bash", {"command": "ls $HOME", "in_bash": True}).action == "allow"


@pytest.mark.parametrize(
    ("shell", "lines"),
    [
        ("zsh", ["rm x", "noglob rm x", "=rm x", "repeat 2 rm x", "() { rm x }", "for f (a b) { rm $f }"]),
        ("powershell", ["rm x", "Remove-Item x", "ri x", "echo \\; rm x", "1 | % { rm x }", "$a = rm x", "r`m x"]),
    ],
)
def test_deny_rules_hold(gate, shell, lines):
    using(gate, shell, deny=["rm "])
    assert [line for line in lines if gate.shell(line, yolo=True).action != "deny"] == []
    assert gate.shell("$program x", yolo=True).action == "ask"
    text = "cat <<'END'\nrm x\nEND" if shell == "zsh" else "Write-Output 'a; rm x'"
    assert gate.shell(text, yolo=True).action == "ask"


@pytest.mark.parametrize(
    ("shell", "line"),
    [
        *(("zsh", line) for line in ("rm -rf ~", "noglob rm -rf /", "rm -rf ~/**/*", "rm -rf /*(D)", "=reboot")),
        *(("powershell", line) for line in ("rm -rf ~", "Remove-Item -Recurse -Force $HOME", "Stop-Computer")),
        *(
            ("powershell", line)
            for line in ("ri -r -Path:/", "DEL x,$env:HOME \u2013rec", "if (1) { rd -Recurse .\\* }")
        ),
    ],
)
def test_yolo_does_not_cover_a_catastrophe(gate, shell, line):
    using(gate, shell)
    verdict = gate.shell(line, yolo=True)
    assert verdict.action == "ask" and "it would" in verdict.reason


def test_the_vault_allows_a_secret_only_in_a_plain_line(gate):
    using(gate, "powershell")
    secrets = (SecretUse(label="key", kind="vault", allowed=True),)
    assert gate.shell("curl -u '[REDACTED:key]' host", yolo=True, secrets=secrets).action == "allow"
    assert gate.shell("curl \\; echo '[REDACTED:key]'", yolo=True, secrets=secrets).action == "ask"


READING_CMDLETS = [
    "Get-ChildItem",
    "get-childitem -recurse -Force -Filter *.txt | Select-Object -First 9",
    "Get-ChildItem -Path . -Depth 3",
    "Get-Content 'src/a b.txt' -TotalCount 2 | Measure-Object -Line",
    "cd src && Select-String -Path 'a b.txt' 'in.*' | wc -l",
    "Test-Path -LiteralPath src || Get-Location",
]


def test_cmdlets_that_only_read_run_unasked_and_stay_in_the_project(gate):
    using(gate, "powershell")
    (gate.user / "elsewhere").mkdir()
    (gate.user / "elsewhere/outside.txt").write_text("outside\n")
    (gate.project / "src/a b.txt").write_text("inside\n")
    (gate.project / "link").symlink_to(gate.user / "elsewhere")
    for line in READING_CMDLETS:
        verdict = gate.shell(line, mode="ask")
        assert (verdict.action, verdict.changes_nothing) == ("allow", True), line
    for start in ("Get-Content", "Get-ChildItem -Force -LiteralPath", "Select-String a", "Select-String -Pattern a"):
        assert "outside the project" in gate.shell(f"{start} link/outside.txt").reason, start
    assert gate.shell("Get-Location; make build").scopes == ("make build",)
    said = run("powershell", "".join(f"{line}\ncd '{gate.project}'\n" for line in READING_CMDLETS), gate.project)
    assert "a b.txt" in said and "outside" not in said


@pytest.mark.parametrize("rule", ["Get-Content", "get-content", "cat "])
def test_a_deny_rule_holds_for_a_cmdlet_in_any_case(gate, rule):
    using(gate, "powershell", deny=[rule])
    assert gate.shell("GET-CONTENT a", yolo=True).action == "deny"
    assert gate.shell("Get-ChildItem", yolo=True).action == "allow"


def run(shell, script, folder):
    program = shutil.which("zsh" if shell == "zsh" else "pwsh") or pytest.skip(f"{shell} is not installed")
    (folder / "script.ps1").write_text(script)
    options = ["-f"] if shell == "zsh" else ["-NoProfile", "-NonInteractive", "-File"]
    quiet = {"HOME": str(folder), "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
    ran = subprocess.run([program, *options, "script.ps1"], cwd=folder, env=os.environ | quiet, capture_output=True)
    assert ran.stderr == b""
    return ran.stdout.decode()


@both
def test_the_shell_has_no_name_of_its_own_that_passes_for_a_program(shell, tmp_path):
    listing = "print -l ${(k)builtins} ${(k)reswords} ${(k)aliases} ${(k)functions}"
    if shell == "powershell":
        listing = """using namespace System.Management.Automation.Language
            Import-Module Microsoft.PowerShell.Management, Microsoft.PowerShell.Utility
            (Get-Command -ListImported -CommandType Alias, Function, Cmdlet).Name
            [TokenKind].GetEnumValues() | ? { [TokenTraits]::HasTrait($_, 'Keyword') }"""
    names = run(shell, listing, tmp_path).lower().split()
    assert len(names) > 100
    assert {name for name in names if reads_alike(shell, name)} <= {"echo", "pwd", "true", "false", "type", "which"}


@both
def test_a_plain_line_gives_a_program_the_words_that_the_gate_saw(shell, tmp_path):
    chance = random.Random(12)
    parts = [*"ab1-=:,./@%+^~'\"\\$#(){}[]<>&`!; ", "--", "0x1", "1kb", "1.10", "' '", '"a b"', "'\\n'", "e3", "-o"]
    parts += ["''", '""']
    words = {"".join(chance.choices(parts, k=chance.randint(1, 4))) for _ in range(20_000)}
    lines = (f"./show {word} last" for word in sorted(words))
    parsed = {line: parse_for(shell, line).commands for line in lines if reads_alike(shell, line)}
    shown = {line[7:]: found[0].words[1:] for line, found in parsed.items() if len(found) == 1}
    expected = [word.text.replace("~", str(tmp_path), word.tilde) for found in shown.values() for word in found]
    (tmp_path / "show").write_text('#!/bin/sh\nprintf "%s\\0" "$@"')
    (tmp_path / "show").chmod(0o755)
    assert len(shown) > 500
    assert run(shell, "./show " + " ".join(shown), tmp_path).split("\0")[:-1] == expected
