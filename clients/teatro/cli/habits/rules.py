"""Writes another agent's list of tools, such as `Bash(git diff *),Edit`, as `--allow` or `--deny` flags."""

import re

from teatro_lib.aliases import own_tool
from teatro_lib.other_agents.tool_names import own_tools, split_rule


def own_rules(flag: str, lists: list[str]) -> list[str]:
    """Returns nothing if any rule has no exact form, since a line without it could allow more."""
    words = []
    for text in re.findall(r"[^\s,()]+(?:\([^()]*\))?", " ".join(lists)):
        name, specifier = split_rule(text)
        tools = own_tools(name) or tuple(filter(None, [own_tool(name)]))
        command = re.sub(r"[ :]\*$", "", specifier)
        if not tools or "*" in command or (specifier and tools != ("bash",)):
            return []
        if specifier and command == specifier and name == "Bash":  # Without a wildcard, it means just that command.
            command = "re:^" + re.sub(r"[\\.+?()\[\]{}|^$]", r"\\\g<0>", command) + "$"
        words += [word for tool in tools for word in (flag, f"{tool} {command}".strip())]
    return words
