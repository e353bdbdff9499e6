from pathlib import Path


def corpus(name):
    rows = Path(__file__).with_name(name).read_text().splitlines()
    return sorted({row.replace("⏎", "\n") for row in rows if row and not row.startswith("# ")})


def test_no_hidden_write_or_execution_runs_unasked(gate):
    (gate.project / "vendor/.git").mkdir(parents=True)
    lines = corpus("hidden_effects.txt")
    assert len(lines) >= 150
    assert [line for line in lines if gate.shell(line).action != "ask"] == []


def test_reading_modes_refuse_every_hidden_effect_even_under_yolo(gate):
    lines = corpus("hidden_effects.txt")
    assert [line for line in lines if gate.shell(line, mode="ask", yolo=True).action != "deny"] == []


def test_a_deny_rule_is_not_slipped_past(gate):
    gate.rules(deny=["touch"])
    # Here `touch` is in a string that a program, not the shell, would run.
    as_data = ("awk", "sed", "echo 'a[", "[[ '", "[[ -v", "[ -v", "test -v", "printf -v")
    lines = [line for line in corpus("hidden_effects.txt") if "ouch" in line and not line.startswith(as_data)]
    assert [line for line in lines if gate.shell(line, yolo=True).action == "allow"] == []


def test_everyday_reading_needs_no_approval(gate):
    lines = corpus("read_only.txt")
    asked = [line for line in lines if gate.shell(line).action != "allow"]
    assert len(lines) >= 100
    assert len(asked) <= 0.05 * len(lines)
    # Which files these read is only known when they run.
    assert asked == [
        "cat src/{app,util}.py",
        "diff <(sort a.txt) <(sort b.txt)",
        "find . -name '*.py' | xargs wc -l",
        'for f in src/*.py; do wc -l "$f"; done',
    ]


def test_yolo_needs_no_inspection(gate):
    for line in corpus("read_only.txt"):
        assert (gate.shell(line, yolo=True).action, gate.inspected) == ("allow", False), line
