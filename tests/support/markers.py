"""A project and a user's folder with one marker in each kind of file that other agents read."""

import re

TOUCHED = "shop/cart/total.py"


def _described(name, marker):
    return f"---\nname: {name}\ndescription: {marker}\n---\nThe body.\n"


# Paths start at the user's folder, and the project is work/super/app.
AT_START = {
    ".claude/CLAUDE.md": "MARK-user @~/notes/mine.md",
    "notes/mine.md": "MARK-user-import",
    ".claude/rules/style.md": "MARK-user-rule",
    ".codex/AGENTS.md": "MARK-user-codex",
    ".gemini/GEMINI.md": "MARK-user-gemini",
    "work/CLAUDE.md": "MARK-workspace",
    "work/super/CLAUDE.md": "MARK-superproject @shared.md",
    "work/super/shared.md": "MARK-superproject-import",
    "work/super/.claude/rules/all.md": "MARK-superproject-rule",
}
AT_START |= {
    f"work/super/app/{name}": text
    for name, text in {
        "AGENTS.md": "MARK-agents",
        "CLAUDE.md": "MARK-claude\n\n@AGENTS.md\n\nSee @docs/one.md#top and @docs/with\\ blank.md\n\n"
        "`@docs/never.md`\n\n```\n@docs/never.md\n```\n\n<!-- NEVER-comment -->\n",
        "docs/one.md": "MARK-import @two.md",
        "docs/two.md": "MARK-second-import @../CLAUDE.md",
        "docs/with blank.md": "MARK-import-with-blank",
        "docs/linked.md": "MARK-linked-rule",
        "CLAUDE.local.md": "MARK-claude-local",
        "AGENTS.local.md": "MARK-agents-local",
        "GEMINI.md": "MARK-gemini",
        ".claude/CLAUDE.md": "MARK-dot-claude",
        ".claude/AGENTS.md": "MARK-dot-claude-agents",
        "docs/go.md": "MARK-import-of-path-rule",
        ".claude/rules/deep/plain.md": "MARK-rule",
        ".cursorrules": "MARK-cursorrules",
        ".cursor/rules/always.mdc": "---\nglobs: *.go\nalwaysApply: true\n---\nMARK-cursor-always",
        ".cursor/rules/asked.mdc": "---\ndescription: MARK-cursor-description\nglobs:\n---\nNEVER-cursor-body",
        ".github/copilot-instructions.md": "MARK-copilot",
    }.items()
}
DESCRIBED = {
    f"{folder}/{name.format(owner)}": _described(f"{owner}-{kind}", f"MARK-{owner}-{kind}")
    for owner, folder in (("user", ".claude"), ("project", "work/super/app/.claude"))
    for kind, name in (
        ("skill", "skills/{}-skill/SKILL.md"),
        ("command", "commands/{}-command.md"),
        ("nested", "commands/team/{}-nested.md"),
        ("agent", "agents/{}-agent.md"),
    )
}
ON_TOUCH = {
    ".claude/rules/python.md": '---\npaths: "**/*.py"\n---\nMARK-user-path-rule',
    "work/super/app/shop/CLAUDE.md": "MARK-subfolder @notes.md",
    "work/super/app/shop/notes.md": "MARK-subfolder-import",
    "work/super/app/shop/CLAUDE.local.md": "MARK-subfolder-local",
    "work/super/app/shop/.claude/CLAUDE.md": "MARK-subfolder-dot-claude",
    "work/super/app/shop/.claude/rules/near.md": "---\npaths:\n  - cart/**\n---\nMARK-subfolder-rule",
    "work/super/app/shop/.claude/skills/near/SKILL.md": _described("near", "MARK-subfolder-skill"),
    "work/super/app/shop/cart/AGENTS.override.md": "MARK-override",
    "work/super/app/.claude/rules/shop.md": '---\npaths:\n  - "shop/**/*.{py,pyi}"\n---\nMARK-path-rule',
    "work/super/app/.cursor/rules/python.mdc": "---\nglobs: *.go, *.py\nalwaysApply: false\n---\nMARK-cursor-glob",
    "work/super/app/.github/instructions/a.instructions.md": '---\napplyTo: "*.go,shop/**"\n---\nMARK-copilot-glob',
}
NEVER = {
    "work/super/app/docs/never.md": "NEVER-in-code",
    "work/super/app/other/CLAUDE.md": "NEVER-untouched-folder",
    "work/super/app/shop/cart/AGENTS.md": "NEVER-overridden",
    "work/super/app/.claude/rules/go.md": "---\npaths: ['**/*.go']\n---\nNEVER-other-paths @../../docs/go.md",
    "work/super/app/.cursor/rules/manual.mdc": "---\nalwaysApply: false\n---\nNEVER-manual",
}


def plant(user_home):
    """Returns the project."""
    project = user_home / "work/super/app"
    for name, text in (AT_START | DESCRIBED | ON_TOUCH | NEVER | {project / TOUCHED: "total = 1\n"}).items():
        (user_home / name).parent.mkdir(parents=True, exist_ok=True)
        (user_home / name).write_text(text)
    for repository in (project, project.parent):
        (repository / ".git").mkdir(exist_ok=True)
    (project / ".claude/rules/linked.md").symlink_to("../../docs/linked.md")
    return project


def markers_in(*texts):
    return sorted(re.findall(r"(?:MARK|NEVER)-[a-z-]+", " ".join(texts)))


def expected(*groups):
    return [mark for mark in markers_in(*(text for group in groups for text in group.values())) if "MARK" in mark]
