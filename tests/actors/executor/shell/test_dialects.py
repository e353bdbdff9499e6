"""Commands in the real zsh and PowerShell."""

import shutil

import pytest

from tests.actors.executor.driver import running, sleeper, until

PROGRAMS = {"zsh": "zsh", "powershell": "pwsh"}
both = pytest.mark.parametrize("shell", PROGRAMS)


def use(executor, shell):
    if not shutil.which(PROGRAMS[shell]):
        pytest.skip(f"{PROGRAMS[shell]} is not installed")
    executor.context(shell=shell)


def written_for(shell, zsh, powershell):
    return zsh if shell == "zsh" else powershell


@both
def test_the_folder_and_variables_carry_over_under_the_sandbox(confined, shell):
    (confined.project / "in here").mkdir()
    confined.environment[b"GONE"] = b"soon"
    use(confined, shell)
    first = written_for(
        shell,
        "cd 'in here'; export KEPT=$'a \"é\"\\n$b'; unset GONE; print -l ${(U):-said}; exit 3",
        "cd 'in here'; $env:KEPT = \"a `\"é`\"`n`$b\"; $env:GONE = $null; 'said'.ToUpper(); exit 3",
    )
    assert confined.bash(first) == "SAID\n[Exit code 3]"
    assert confined.result.exports == {b"KEPT": 'a "é"\n$b'.encode(), b"GONE": None}
    said = confined.bash("printenv KEPT GONE; /bin/pwd; touch made ../../outside")
    assert said.startswith(f'a "é"\n$b\n{confined.project}/in here\n') and "[Exit code 1]" in said
    assert (confined.project / "in here/made").exists() and not (confined.user / "outside").exists()
    assert confined.result.exports is None


@pytest.mark.parametrize(
    ("shell", "command", "said", "code"),
    [
        ("zsh", "sh -c 'exit 7'", "", 7),
        ("zsh", "false; (cd /; exit 2); echo $PWD:t", "session-", 0),
        ("zsh", "echo (", "", 1),
        ("powershell", "sh -c 'exit 7'", "", 7),
        ("powershell", "false; [pscustomobject]@{ Colour = 'red' }", "red", 0),
        ("powershell", "Get-Item absent", "Cannot find path", 1),
        ("powershell", "echo (", "echo (", 1),
    ],
)
def test_the_last_statement_gives_the_exit_code(executor, shell, command, said, code):
    use(executor, shell)
    output = executor.bash(command)
    assert said in output and "__teatro" not in output and "\x1b" not in output
    assert output.endswith(f"[Exit code {code}]") if code else not executor.result.output.error
    assert executor.folder == str(executor.project)


@both
def test_a_job_takes_input_and_a_timeout_ends_everything(executor, shell):
    use(executor, shell)
    said = executor.bash(written_for(shell, "read x; echo ${(U)x}", "[Console]::ReadLine().ToUpper()"), background=True)
    said += executor.bash("hello", job=1, action="input") + executor.bash(job=1, action="wait")
    assert "HELLO\n" in said and "ended with exit code 0" in said
    job = sleeper()
    assert executor.bash(f"env {job}", background=True) == "[Job 2 is running]"
    until(lambda: running(job))
    executor.bash(job=2, action="kill")
    until(lambda: not running(job))
    assert "Killed after 0.3 s" in executor.bash(f"env {job}", timeout=0.3)
    until(lambda: not running(job))


def test_powershell_opens_no_socket_for_debuggers(executor):
    use(executor, "powershell")
    assert executor.bash('(Get-ChildItem /tmp -Name) -match "[.-]$PID[.-]"') == "[No output]"


def test_a_missing_shell_is_named_and_teatros_own_lines_stay_in_bash(executor, tmp_path):
    executor.environment[b"PATH"] = bytes(tmp_path)
    executor.context(shell="powershell")
    assert "PowerShell is not installed" in executor.bash("echo hello")
    assert executor.bash("echo ${BASH##*/}", in_bash=True) == "bash\n"
    executor.context(shell="powershell", direct="bash")
    assert executor.bash("echo ${BASH##*/}") == "bash\n"
