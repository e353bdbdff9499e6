"""A program that runs a command on a pseudo-terminal, and tells the chat when the command wants that terminal.

The command starts as a background job, so the system stops it once it reads a key or changes the terminal's modes.
The arguments are a descriptor, which then gets one byte, and the command.
"""

import fcntl
import os
import signal
import sys
import termios


def main() -> int:
    notice, command = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(notice, False)
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    endings = (signal.SIGTERM, signal.SIGHUP)
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)  # The handlers need the job's id first.
    usual = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTTIN, signal.SIGTTOU, signal.SIGINT, signal.SIGQUIT)
    try:
        job = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigmask=(), setsigdef=usual)
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}. Check $SHELL.")
        return 127
    for number in endings:
        signal.signal(number, lambda *_: os.killpg(job, signal.SIGKILL))
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, endings)
    while os.WIFSTOPPED(status := os.waitpid(job, os.WUNTRACED)[1]):
        os.write(notice, b".")
        os.tcsetpgrp(0, job)
        os.killpg(job, signal.SIGCONT)
    os.tcsetpgrp(0, os.getpgrp())  # What the command left running would get a hangup in the foreground.
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main())
