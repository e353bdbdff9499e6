"""What the executor loads and sends before a task's first call."""

import subprocess
import sys

from teatro_actors.executor.catalogue import Catalogue
from teatro_core.messages.tasks import Prepare
from teatro_core.runtime.home import Home
from teatro_lib.skills.checklists import roles
from tests.actors.executor.driver import shown

LOADED = """
import sys
from teatro_actors.executor import actor
from teatro_core.runtime.home import Home
catalogue = actor.Catalogue(Home(sys.argv[1]), sys.argv[2])
print(*catalogue.specs, *(name for name in sys.modules if "executor.files" in name or "executor.tools." in name))
"""


def test_tools_are_announced_without_their_code_until_the_code_changes(tmp_path):
    def announced(fingerprint):
        return subprocess.check_output([sys.executable, "-c", LOADED, tmp_path, fingerprint], text=True).split()

    (tmp_path / "run").mkdir()
    home = Home(str(tmp_path))
    fresh = Catalogue(home, "one").specs
    assert Catalogue(home, "one").specs == fresh
    assert announced("one") == list(fresh)
    assert "teatro_actors.executor.files.grep" in announced("two")
    (tmp_path / "run/tools").write_bytes((tmp_path / "run/tools").read_bytes()[:100])
    assert Catalogue(home, "two").specs == fresh


def test_dotenv_files_go_to_the_redactor_at_the_start_and_when_they_change(executor):
    def lessons(text):
        return {part.source: part.data for part in text if part.end == 0}

    (executor.project / "app/.env").mkdir(parents=True)
    top, inner = executor.project / ".env", executor.project / "app/.env.local"
    top.write_text("A=1\n")
    inner.write_text("B=2\n")
    executor.context(folder=inner.parent, lean=True)
    assert lessons(executor.ask(Prepare(task=executor.task)).known_secrets) == {
        str(top): b"A=1\n",
        str(inner): b"B=2\n",
    }
    assert executor.bash("echo C=3 >> .env.local; echo done") == "done\n"
    assert lessons(executor.result.output.text) == {str(inner): b"B=2\nC=3\n"}
    executor.bash("true")
    assert not lessons(executor.result.output.text)


def test_skills_and_roles_reach_the_task(executor):
    (executor.project / ".teatro/skills").mkdir(parents=True)
    (executor.project / ".teatro/skills/tidy.md").write_text("---\ndescription: Tidies\n---\nSweep first.\n")
    executor.context(skills=("tidy",))
    assert "Sweep first." in shown(executor.ask(Prepare(task=executor.task)).instructions)
    assert "Sweep first." in executor.call("skills", {"name": "tidy"})
    name, checklist = next(iter(roles(executor.home, str(executor.project)).items()))
    assert executor.call("role", {"name": name}) == checklist
