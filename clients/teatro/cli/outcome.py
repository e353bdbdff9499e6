"""Turns whatever goes wrong in a command into a message and an exit code."""

import os
import sys
from collections.abc import Callable

from teatro import calling_process
from teatro.render.printing import print_json, warn
from teatro_core.runtime.errors import TeatroError

CANCELLED, BROKEN_PIPE = 130, 141


def exit_code_of(command: Callable[[], int], wants_json: Callable[[], bool]) -> int:
    """Runs a command. `wants_json` says whether a failure is also to be printed as a task's result."""
    calling_process.is_command = True
    try:
        code = command()
        sys.stdout.flush()
        return code
    except TeatroError as error:
        failure = error
    except KeyboardInterrupt:
        return _ended("Interrupted.", CANCELLED, wants_json())
    except (SystemExit, BrokenPipeError) as exit_:
        if isinstance(exit_, SystemExit) and not isinstance(exit_.__context__, BrokenPipeError):  # typer wraps one
            return exit_.code if isinstance(exit_.code, int) else 1
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit would complain again
        return BROKEN_PIPE
    except OSError as error:
        failure = TeatroError(f"{error.filename or 'Cannot go on'}: {error.strerror or error}.")
    except Exception as error:
        if os.environ.get("TEATRO_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        fault = f"A fault in Teatro itself: {type(error).__name__}. Run again with TEATRO_DEBUG=1 to see where."
        failure = TeatroError(fault)
    finally:
        calling_process.is_command = False
    warn(str(failure))
    return _ended(str(failure), failure.exit_code, wants_json())


def asks_for_json(arguments: list[str]) -> bool:
    flags = " ".join(word for word in before_dashes(arguments) if " " not in word) + " "
    return any(flag in flags for flag in ("--json ", "--format json ", "--format=json "))


def before_dashes(arguments: list[str]) -> list[str]:
    return arguments[: arguments.index("--")] if "--" in arguments else arguments


def _ended(reason: str, code: int, as_json: bool) -> int:
    if as_json:
        from teatro.sdk.result import Result

        print_json(Result("cancelled" if code == CANCELLED else "failed", error=reason, exit_code=code))
    return code
