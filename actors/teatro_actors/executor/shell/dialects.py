"""Commands for zsh and PowerShell. The launcher's bash sets the folder and the variables, and then becomes that shell.

So the sandbox, timeouts and jobs are those of any command. At its end the shell starts a bash that does nothing but
make the usual report. The command comes through a pipe, since any user can read a process's arguments.
"""

import contextlib
import os
from shlex import quote

from teatro_actors.executor.process.script import REPORT_PIPE
from teatro_core.messages.tasks import SHELL_NAMES, ShellKind

SOURCE_PIPE = 197

_REPORT = f"""{{ printf '\\0%s\\0%s\\0' "$1" "$PWD"; declare -p; printf '\\0\\0\\0\\0end\\0'; }} >&{REPORT_PIPE}"""
_ZSH = f"""\
emulate -R zsh; typeset +x __teatro_bash __teatro_report __teatro_path
IFS= read -r -d '' -u {SOURCE_PIPE} __teatro_command; __teatro_pipe={SOURCE_PIPE}; exec {{__teatro_pipe}}<&-
zshexit() {{ local code=$?; set +xv; (( ZSH_SUBSHELL )) || $__teatro_bash --norc -pc $__teatro_report bash $code }}
eval "$__teatro_command"; exit"""
# A command fails as it would in bash: with the code of its last statement, which for a cmdlet is 1.
_POWERSHELL = f"""\
$__teatro_bash, $__teatro_report, $env:PATH = $env:__teatro_bash, $env:__teatro_report, $env:__teatro_path
$env:__teatro_bash = $env:__teatro_report = $env:__teatro_path = $null
$ProgressPreference, $PSNativeCommandArgumentPassing = 'SilentlyContinue', 'Standard'
$__teatro_pipe = [IO.FileStream]::new([Microsoft.Win32.SafeHandles.SafeFileHandle]::new({SOURCE_PIPE}, $true), 'Read')
$__teatro_command = [IO.StreamReader]::new($__teatro_pipe).ReadToEnd(); $__teatro_pipe.Dispose()
$__teatro_worked = $true
try {{ $null = [scriptblock]::Create($__teatro_command) }}
catch {{ [Console]::Error.WriteLine($_.Exception.GetBaseException().Message); exit 1 }}
$__teatro_command = [scriptblock]::Create($__teatro_command + "`n`n" + '$__teatro_worked = $?')
try {{ . $__teatro_command | Out-Default; exit ($__teatro_worked ? 0 : $LASTEXITCODE ? $LASTEXITCODE : 1) }}
finally {{ & $__teatro_bash --norc -pc $__teatro_report bash 0 }}"""
_START = {
    "zsh": ("zsh", "-f", "-c", _ZSH),
    "powershell": ("pwsh", "-NoProfile", "-NonInteractive", "-Command", _POWERSHELL),
}
# PowerShell would call home, and open sockets in /tmp through which any other command could run code in it.
_SETTINGS = {
    "zsh": {},
    "powershell": {
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
        "POWERSHELL_DIAGNOSTICS_OPTOUT": "1",
        "DOTNET_EnableDiagnostics": "0",
    },
}
_SET_BY_THE_SHELL = {"zsh": ("LOGNAME",), "powershell": ("PSModulePath",)}
_POWERSHELL_FOLDERS = (
    (b"XDG_CACHE_HOME", b".cache", b"powershell"),
    (b"XDG_CONFIG_HOME", b".config", b"powershell"),
    (b"XDG_DATA_HOME", b".local/share", b"powershell/Modules"),
)


def prepare(shell: ShellKind, environment: dict[bytes, bytes]) -> None:
    """PowerShell makes its folders when it first starts, and ends if the sandbox does not let it."""
    for variable, usual, name in _POWERSHELL_FOLDERS if shell == "powershell" else ():
        folder = environment.get(variable) or os.path.join(environment.get(b"HOME", b""), usual)
        if os.path.isabs(folder):
            with contextlib.suppress(OSError):  # PowerShell says what is wrong
                os.makedirs(os.path.join(folder, name), exist_ok=True)


def line_for(shell: ShellKind, command: str) -> str:
    """The bash line that runs `command` in `shell`."""
    start, settings = _START[shell], _SETTINGS[shell]
    missing = (
        f"{SHELL_NAMES[shell]} is not installed: there is no {start[0]} on PATH. See the setting tools.shell.program."
    )
    own = " ".join([*settings, *_SET_BY_THE_SHELL[shell]])  # the report shows these as they were
    return "\n".join(
        [
            f"type -P {start[0]} >/dev/null || {{ echo {quote(missing)}; exit 127; }}",
            f"export __teatro_report=\"unset {own}; $(declare -p {own} 2>/dev/null)\"$'\\n'{quote(_REPORT)}",
            'export __teatro_bash="$BASH" __teatro_path="$PATH" ' + " ".join(map("=".join, settings.items())),
            f"exec {' '.join(map(quote, start))} {SOURCE_PIPE}< <(printf %s {quote(command)})",
        ]
    )
