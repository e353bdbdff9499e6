"""Taking entries out of a config and putting them back, with real git as the judge."""

import random
import subprocess

from teatro_lib.git import git_config

LINES = [
    *("[core]", "[user]", '[remote "a]b"]', "[alias]", "[core] pager = planted", "[user][core]fsmonitor=planted"),
    *("pager = planted", "name = a", "name = a\\", "name = a\\\\", "name = a # b\\", "# a remark\\", "", "\tbare"),
    *("url = ext::planted", "st = status", "x = !planted", "editor = planted\r", "[color] ui = never"),
]


def listed(text):
    done = subprocess.run(["git", "config", "-f", "-", "-lz"], input=text.encode(), capture_output=True)
    return None if done.returncode else sorted(done.stdout.decode().split("\0"))


def test_no_program_is_left_and_none_is_lost():
    chance = random.Random(1)
    for _ in range(60):
        text = "\n".join(["[core]", *chance.choices(LINES, k=8), "[user]", "email = a", ""])
        if (whole := listed(text)) is None:
            continue
        programs = [entry for entry in git_config.parse(text) if not git_config.is_harmless(entry)]
        left = git_config.edit(text, remove=programs, add=[])
        assert not any("planted" in entry for entry in listed(left) if not entry.startswith("color.")), text
        assert git_config.edit(text, remove=[], add=[]) == text
        if "# b\\" not in text and "a\\\n[user]\nemail" not in text:
            assert listed(git_config.edit(left, remove=[], add=programs)) == whole, text
