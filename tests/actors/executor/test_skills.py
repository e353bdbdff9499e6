import asyncio
import re

import pytest

from teatro_actors.executor.skills import TOOL, Skills, instructions
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.model import Model
from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.home import Home
from tests.actors.executor.driver import shown


class Task:
    def __init__(self, root):
        self.root, self.home = root, Home(str(root / "home"))

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(content)

    def workspace(self, window=128_000, **options):
        model, project = (
            Model(provider="local", name="model", base_url="http://127.0.0.1", context_window=window),
            str(self.root / "project"),
        )
        return Workspace(
            self.home,
            TaskOptions(project=project, folder=project, models=(model,), **options),
            {},
            "1",
            "task",
            project,
            {},
        )

    def instructions(self, **options):
        return shown(instructions(self.home, self.workspace(**options).options))

    def call(self, arguments, **options):
        return shown(asyncio.run(TOOL.run(arguments, self.workspace(**options))).text)


@pytest.fixture
def task(tmp_path):
    return Task(tmp_path.resolve())


def test_enabled_skills_are_sent_whole_and_the_others_by_description(task):
    task.write("home/skills/deploy.md", "---\ndescription: Ship it\n---\nTag first")
    task.write("project/.teatro/skills/pdf/SKILL.md", "---\ndescription: Forms\n---\nFill them")
    sent = task.instructions(skills=("deploy",))
    assert "Tag first" in sent
    assert re.findall("^- .*", sent, re.M) == ["- pdf: Forms"]
    assert "Fill them" not in sent
    assert "pdf" not in task.instructions(mode="chat")
    assert task.instructions(skills=("deploy",), lean=True) == ""


def test_built_in_skills_add_little_to_a_request(task):
    assert 0 < len(task.instructions()) <= 45


def test_many_skills_fit_a_small_window(task):
    for number in range(300):
        task.write(f"home/skills/skill-{number}.md", "A long description. " * 50)
    sent = task.instructions(window=4000, skills=("skill-1",))
    assert len(sent) < 2500
    assert "more skills are not listed" in sent


def test_a_skill_is_loaded_with_the_names_of_its_files(task):
    task.write("home/skills/pdf/SKILL.md", "Fill them")
    task.write("home/skills/pdf/forms/a.txt", "Form A")
    task.write("home/keys.json", "{}")
    assert re.findall(r"^- ([\w-]+):", task.call(Skills()), re.M) == ["coding", "teatro-settings", "pdf"]
    assert re.search("Fill them.*forms/a.txt$", task.call(Skills("PDF")), re.S)
    assert task.call(Skills("pdf", "forms/a.txt")) == "Form A"
    with pytest.raises(ToolError) as refusal:
        task.call(Skills("pdf", "../../keys.json"))
    assert "no such file" in shown(refusal.value.text)


def test_a_long_file_is_read_in_pages_that_join_up(task):
    task.write("home/skills/a/SKILL.md", "x")
    task.write("home/skills/a/long.txt", "€" * 1000)
    pages, offset = [], "0"
    while offset:
        page = task.call(Skills("a", "long.txt", int(offset)), window=1000)
        text, offset = re.fullmatch(r"(€+)(?:\n.*offset (\d+)\.\])?", page).groups()
        pages.append(text)
    assert list(map(len, pages)) == [333, 333, 333, 1]


def test_a_skill_can_be_reserved_for_the_user(task):
    task.write("home/skills/wipe.md", "---\ndisable-model-invocation: true\n---\nDrop all")
    assert "wipe" not in task.instructions() + task.call(Skills())
    with pytest.raises(ToolError):
        task.call(Skills("wipe"))
    assert "Drop all" in task.call(Skills("wipe"), skills=("wipe",))


def test_the_gate_is_told_of_a_projects_files(task):
    task.write("project/.teatro/skills/a/SKILL.md", "x")
    task.write("project/.teatro/skills/a/data.txt", "x")
    preview = asyncio.run(TOOL.preview(Skills("a", "data.txt"), task.workspace()))
    assert preview.intent.reads == (str(task.root / "project/.teatro/skills/a/data.txt"),)
