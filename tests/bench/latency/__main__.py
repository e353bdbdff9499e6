"""Times every command and tool through every interface: `.venv/bin/python -m tests.bench.latency FOLDER`.

FOLDER keeps the inputs between runs, and an install of this checkout with compiled bytecode, which is what is timed.
The tables go to stdout and progress to stderr. It exits with 1 if an outcome is wrong or a listing is too slow.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.bench.latency.inputs import SIZES
from tests.bench.latency.interfaces import INTERFACES
from tests.bench.latency.measure import measure, report
from tests.bench.latency.table import ROWS, UNTIMED


def run_installed(environment):
    """A checkout starts more slowly, since it checks each of its files for changes."""
    flags = ["--quiet", "--no-editable", "--no-dev", "--inexact", "--compile-bytecode"]
    variables = os.environ | {"UV_PROJECT_ENVIRONMENT": str(environment), "VIRTUAL_ENV": str(environment)}
    subprocess.run(["uv", "sync", *flags, "--reinstall-package=teatro"], env=variables, check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "pytest"], env=variables, check=True)  # tests.support needs it
    python = environment / "bin/python"
    os.execv(python, [python, "-m", __package__, *sys.argv[1:], "--no-install"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--rows", default="", metavar="REGEX", help="only those whose name matches")
    parser.add_argument("--listings", action="store_true", help="only listing and status commands")
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--size", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--runs", type=int, help="of each cell; by default up to three")
    parser.add_argument("--no-install", action="store_true", help="time the Teatro that this Python has")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that what was started is ended
    rows = [row for row in ROWS if re.search(given.rows, row.name) and (row.listing or not given.listings)]
    if not rows:
        parser.error("No row has such a name.")
    if not given.no_install:
        run_installed(given.folder / "install")
    results = {size: measure(given.folder, SIZES[size], rows, given.through, given.runs) for size in given.size}
    return 0 if report(rows, given.through, results, UNTIMED if rows == ROWS else {}) else 1


if __name__ == "__main__":
    sys.exit(main())
