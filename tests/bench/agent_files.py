"""What 50 skills and 20 instruction files add to a question, launch to exit: `python -m tests.bench.agent_files`."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.model import ModelServer
from tests.support.stage import Stage

RUNS = 60
PARAGRAPH = (
    "## Part {0}\n\n- Run `make test` before you hand work over, and keep module {0} free of global state.\n"
    "- Handlers take a token from the caller, and never log it. Use the `@retry` decorator for network calls.\n\n"
)


def prose(name, size):
    return f"# {name}\n\n" + "".join(map(PARAGRAPH.format, range(size // len(PARAGRAPH))))


def fill(project):
    """Each instruction file has 2 kB, and all of them are sent. Each skill has 4 kB."""
    names = ["AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", *(f".claude/rules/rule-{n}.md" for n in range(17))]
    files = {name: prose(name, 2000) for name in names}
    for number in range(50):
        description = f"Handles job {number} of the release. " + "Use it when the user asks for that job by name. " * 4
        front = f"---\nname: skill-{number}\ndescription: {description}\n---\n"
        files[f".claude/skills/skill-{number}/SKILL.md"] = front + prose(f"Skill {number}", 4000)
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)


def main():
    with tempfile.TemporaryDirectory() as folder:
        model, plain, full = ModelServer(), Path(folder, "plain"), Path(folder, "full")
        stage = Stage(Path(folder, "user"), plain, model)
        del stage.env["TEATRO_DEBUG"]
        fill(full)
        times = {plain: [], full: []}
        for project in times:
            subprocess.run(["git", "init", "-q", project], check=True)
            subprocess.run(["git", "add", "-A"], cwd=project, check=True)
            identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
            subprocess.run(["git", *identity, "commit", "-qm", "Start", "--allow-empty"], cwd=project, check=True)
        try:
            for _ in range(RUNS):
                for project, taken in times.items():
                    time.sleep(0.1)  # The next command is forked ahead of time.
                    began = time.perf_counter()
                    stage.run("--yolo", "--new", "--context-window=200000", "say hi", cwd=project)
                    taken.append(1000 * (time.perf_counter() - began))
        finally:
            stage.stop()
    assert b"skill-49" in model.requests[-1].body and b"rule-16" in model.requests[-1].body
    before, after = (statistics.median(taken[5:]) for taken in times.values())
    print(f"start_ms: {before:.1f} without the files, {after:.1f} with them ({after / before - 1:+.0%})")


if __name__ == "__main__":
    main()
