import pytest
from hypothesis import given
from hypothesis import strategies as st

from teatro_actors.executor.files.broken_syntax import new_syntax_errors
from teatro_actors.executor.syntax import definitions, parsing, syntax_errors
from tests.support.fuzzing import quick

# Each defines the method `Cart.total` on the lines given. Without its last line, each is broken.
SOURCES = {
    "a.py": ("class Cart:\n    @cached\n    def total(self):\n        return (1\n)\n", 2, 5),
    "a.js": ("class Cart {\n  /** Adds up. */\n  total() {\n    return 1;\n  }\n}\n", 2, 5),
    "old.js": ("Cart.prototype.total = function () {\n  return 1;\n};\n", 1, 3),
    "a.ts": ("export class Cart<out T> {\n  total = (): number => {\n    return 1;\n  };\n}\n", 2, 4),
    "a.tsx": ("class Cart {\n  total() {\n    return <b>1</b>;\n  }\n}\n", 2, 4),
    "A.java": ("class Cart {\n  @Override\n  int total() {\n    return 1;\n  }\n}\n", 2, 5),
    "a.cpp": ("template <class T>\nint& Cart<T>::total() const {\n  return n;\n}\n", 1, 4),
    "a.h": ("struct Cart {\n  int total() {\n    return 1;\n  }\n};\n", 2, 4),
    "a.cs": ("namespace Shop;\nclass Cart {\n  int total() {\n    return 1;\n  }\n}\n", 3, 5),
    "a.go": ("package shop\n\n// Adds up.\nfunc (c *Cart[T]) total() int {\n\treturn 1\n}\n", 3, 6),
    "a.rs": ("impl<T> Sum for Cart<T> {\n    #[inline]\n    fn total(&self) -> u8 {\n        1\n    }\n}\n", 2, 5),
    "a.php": ("<?php\nclass Cart {\n  function total() {\n    return 1;\n  }\n}\n", 3, 5),
    "a.rb": ("class Cart\n  def total\n    1\n  end\nend\n", 2, 4),
}


@pytest.mark.parametrize("path", SOURCES)
def test_each_language_has_its_methods_and_its_errors(path):
    source, first, last = SOURCES[path]
    for data in (source.encode(), source.replace("\n", "\r\n").encode("utf-8-sig")):
        (found,) = [each for each in definitions(path, data) if each.is_named("Cart.total")]
        assert (found.first_line, found.last_line) == (first, last)
        assert "total" in found.signature and "return" not in found.signature
        assert syntax_errors(path, data) == []
    assert syntax_errors(path, "".join(source.splitlines(keepends=True)[:-1]).encode())


@pytest.mark.parametrize(
    ("path", "source", "names"),
    [
        ("a.c", "#define N 1\ntypedef struct p { int x; } p;\nstruct q *f(void) {\n int y;\n}\n", "N p p.x f"),
        ("a.sh", "f() {\n  x=1\n}\nfunction g { :; }\n", "f g"),
        ("a.py", "N = 1\na, b = 1, 2\ndef f():\n    y = 1\n    def g(): ...\n", "N f f.g"),
        ("a.js", "const fs = require('fs');\ndescribe('a', () => {\n  it('b', () => {\n let c;\n });\n});\n", "a a.b"),
        ("a.txt", "def f(): ...\n", ""),
    ],
)
def test_what_counts_as_a_definition(path, source, names):
    assert [each.full_name for each in definitions(path, source.encode())] == names.split()


def test_a_signature_is_never_cut_inside_a_value():
    (found,) = definitions("a.py", f"def f(key='{'k' * 300}'): ...\n".encode())
    assert found.signature == "def f …"


@pytest.mark.parametrize(
    ("path", "source", "line"),
    [
        ("a.py", "def f():\n    a = 1\n      b = 2\n", 3),
        ("a.py", "def f():\n    a = 1\nreturn a\n", 3),
        ("a.py", "type A = int\ndef f[T](x: T): ...\nf'{d['k']}'\nx = '\\d'\n", None),
        ("a.py", "type A = int\nx = = 1\n", 2),
        ("a.c", "API int f(void) {\n#if A\n if (a) {\n#else\n if (b) {\n#endif\n g(\"}\", '{'); }\n}\n", None),
        ("a.c", "int f(void) {\n g(1;\n}\n", 2),
        ("a.json", '{\n"a": 1\n"b": 2}', 3),
        ("package.json", '{"a": 1,}', 1),
        ("tsconfig.json", '{"a": 1, /* why */}', None),
        ("a.toml", "a = 1\nb = \n", 2),
        ("a.yml", "a: 1\n b: 2\n", 2),
        ("a.yml", "a: !Ref b\n---\nc: ${{ d }}\n", None),
        ("a.yaml", "{{- if .Values.a }}\na: 1\n{{- end }}\n", None),
    ],
)
def test_the_line_of_the_first_error(path, source, line):
    assert next((problem.line for problem in syntax_errors(path, source.encode())), None) == line


@pytest.mark.parametrize("path", ["a.py", "a.js"])
def test_an_old_error_is_not_blamed_on_an_edit(path):
    before = b"a = 1;\nb = 2;\nc = = 3;\nd = 4;\ne = = 5;\n"
    assert new_syntax_errors(path, b"", before)
    assert not new_syntax_errors(path, before, b"\n\n" + before)
    assert not new_syntax_errors(path, before, before.replace(b"c = =", b"c ="))
    assert not new_syntax_errors(path, before, before.replace(b"3", b"33"))
    assert [problem.line for problem in new_syntax_errors(path, before, before.replace(b"1;", b"1);"))] == [1]


def test_a_parse_is_bounded(monkeypatch):
    source = b"function f() {}\n" * 2000 + b"("
    assert definitions("a.js", source) and syntax_errors("a.js", source)
    for limit in ("MAX_SECONDS", "MAX_SIZE"):
        with monkeypatch.context() as patch:
            patch.setattr(parsing, limit, 0)
            assert definitions("a.js", source) == syntax_errors("a.js", source) == []
    for path in ("a.js", "a.py", "a.json", "a.toml"):
        deep = b"a = " * (path != "a.json") + b"[\n" * 5000 + b"]" * 5000
        assert len(definitions(path, deep)) <= 1 and len(syntax_errors(path, deep)) <= 1


def test_what_would_crash_a_grammar_does_not_reach_it():
    nested = b"".join(b" " * depth + b"if a:\n" for depth in range(600)) + b" " * 600 + b'f"{' * 300
    assert definitions("a.py", nested) == []
    script = "f() { :; }\n" + "echo {1..\U0010ffff} ${\U000fffff} \U0010ffff{ \n" * 50
    assert definitions("a.sh", script.encode())[0].name == "f"


@quick(100)
@given(st.sampled_from([*SOURCES, "a.c", "a.sh", "a.json", "a.toml", "a.yml"]), st.data())
def test_damaged_source_gives_lines_of_the_file(path, data):
    source = data.draw(st.sampled_from(list(SOURCES.values())))[0].encode()
    cut = data.draw(st.integers(0, len(source)))
    damaged = source[:cut] + data.draw(st.binary(max_size=6)) + source[cut + data.draw(st.integers(0, 9)) :]
    lines = damaged.count(b"\n") + damaged.count(b"\r") + 2
    assert all(1 <= each.first_line <= each.line <= each.last_line <= lines for each in definitions(path, damaged))
    assert all(1 <= problem.line <= lines for problem in syntax_errors(path, damaged))
    assert new_syntax_errors(path, damaged, damaged) == []
