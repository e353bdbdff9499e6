"""The build hook that records a package's commit and date, for `teatro --version`."""

import os
import subprocess
import tempfile
import time

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

STAMP = "teatro_core/build.txt"


class Stamp(BuildHookInterface):
    def initialize(self, version, build_data):
        # An editable install follows the source, and a source archive brings its stamp along.
        if version == "editable" or os.path.exists(f"{self.root}/broker/{STAMP}"):
            return
        built = time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH") or time.time()))
        commit = os.environ.get("TEATRO_COMMIT", "")[:12] or self._commit()
        self._file = tempfile.NamedTemporaryFile("w")  # noqa: SIM115 (it must last until the package is written)
        self._file.write((f"commit {commit}, " if commit else "") + time.strftime("built %Y-%m-%d", built))
        self._file.flush()
        os.chmod(self._file.name, 0o644)
        build_data["force_include"][self._file.name] = f"broker/{STAMP}" if self.target_name == "sdist" else STAMP

    def _commit(self):
        if not os.path.exists(f"{self.root}/.git"):
            return ""
        command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
        try:
            return subprocess.run(command, cwd=self.root, capture_output=True, text=True).stdout.strip()
        except FileNotFoundError:
            return ""
