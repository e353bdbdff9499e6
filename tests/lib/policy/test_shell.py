import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from teatro_lib.policy import shell

PIECES = [
    *(
        "echo ",
        "echo a",
        " mark ",
        "mark",
        " ",
        " ",
        "\n",
        "\t",
        "\r",
        ";",
        "&&",
        "|",
        "#",
        "\\",
        "\\\n",
        "'",
        '"',
        "`",
    ),
    *("$", "$(", "(", ")", "${a:-", "{ ", "}", "$'", "<<E\n", "<<'E'", "\nE\n", "<(", ">f", "2>&1", ">/dev/null", "a="),
]
lines = st.lists(st.sampled_from(PIECES), max_size=9).map(lambda pieces: "echo " + "".join(pieces))


def test_words_are_read_as_bash_reads_them():
    (command,) = shell.parse_line(r"""p a\ b 'c"d'e "f\"g\h" '' "x$" ~/y '~' *.py "$v"z {a,b}""").commands
    assert command.arguments == ["a b", 'c"de', 'f"g\\h', "", "x$", "~/y", "~", "*.py", "$vz", "{a,b}"]
    assert [word.text for word in command.words if not word.known] == ["$vz", "{a,b}"]
    assert [word.text for word in command.words if word.glob or word.tilde] == ["~/y", "*.py"]


def test_a_commit_message_in_a_here_document_is_understood():
    line = shell.parse_line("git commit -m \"$(cat <<'END'\nDon't `rm` $(it)\n\nBody.\nEND\n)\"")
    assert ([command.program for command in line.commands], line.unparsed) == (["git", "cat"], "")


@pytest.mark.parametrize("text", ["a" * 200_001, "ls;" * 2_001, "env " * 3_000 + "ls", "eval " * 20 + "ls"], ids=len)
def test_a_line_past_a_limit_is_unparsed(text):
    assert shell.parse_line(text).unparsed


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
@settings(derandomize=True, max_examples=400, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(lines)
def test_what_passes_as_read_only_does_nothing_in_bash(gate, text):
    """The lines are made of `echo`, punctuation and a function that creates a file in a scratch folder."""
    if gate.shell(text).action == "allow":
        folder = gate.project / "src"
        script = "PATH=; mark() { : >marked; }\n" + text
        subprocess.run(["bash", "--norc", "-c", script], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        assert list(folder.iterdir()) == []


@pytest.mark.parametrize("name", ["export", "declare", "typeset", "local", "readonly"])
@pytest.mark.parametrize("value", ["bin", "bin:$PATH"])
def test_a_rule_for_a_declaration_does_not_let_it_choose_the_next_program(gate, name, value):
    gate.rules(allow=[f"{name} "])
    verdict = gate.shell(f"{name} PATH={value}; ls")
    assert verdict.action == "ask" and "PATH" in verdict.reason


@pytest.mark.parametrize("text", ["echo $x '\r'", 'echo "$x\0"', "echo $((*))", "echo $(( ))"])
def test_the_quick_path_leaves_odd_words_to_the_tree(text):
    assert shell.parse_line(text).unparsed


def test_a_brace_before_a_rare_character_does_not_crash_the_parser():
    word = "{1..\U0010ffff}"
    commands = shell.parse_line(f"echo {word} {{\U000fffff}}\n" * 50).commands
    assert [command.words[1].text for command in commands] == [word] * 50
