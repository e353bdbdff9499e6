"""The languages that can be parsed, and which nodes of each grammar are definitions."""

import os
from typing import NamedTuple


class Language(NamedTuple):
    """`grammar` is the module and the function that load it. `kinds` gives the kind of definition by node type.

    `newer_syntax` matches valid words that the grammar does not know. They are blanked before a parse.
    """

    name: str
    endings: tuple[str, ...]
    grammar: tuple[str, str]
    kinds: dict[str, str]
    newer_syntax: bytes = b""


def _kinds(**node_types: str) -> dict[str, str]:
    return {node_type: kind for kind, listed in node_types.items() for node_type in listed.split()}


_SCRIPT = _kinds(
    function="function_declaration generator_function_declaration function_signature",
    method="method_definition method_signature abstract_method_signature",
    interface="interface_declaration",
    type="type_alias_declaration",
    enum="enum_declaration",
    module="internal_module module",
    variable="variable_declarator field_definition public_field_definition property_signature",
    binding="assignment_expression pair",
    test="call_expression",
) | dict.fromkeys(("class_declaration", "abstract_class_declaration"), "class")
_C = _kinds(
    function="function_definition",
    struct="struct_specifier union_specifier",
    enum="enum_specifier",
    type="type_definition alias_declaration",
    module="namespace_definition",
    macro="preproc_def preproc_function_def",
    variable="declaration field_declaration",
) | {"class_specifier": "class"}
_JAVA = _kinds(
    method="method_declaration constructor_declaration compact_constructor_declaration",
    interface="interface_declaration annotation_type_declaration",
    enum="enum_declaration",
    variable="variable_declarator",
) | dict.fromkeys(("class_declaration", "record_declaration"), "class")
_CSHARP = _JAVA | _kinds(
    function="local_function_statement",
    struct="struct_declaration",
    type="delegate_declaration",
    module="namespace_declaration",
    property="property_declaration",
)
_GO = _kinds(
    function="function_declaration",
    method="method_declaration method_elem",
    type="type_spec type_alias",
    variable="const_spec var_spec field_declaration",
)
_RUST = _kinds(
    function="function_item function_signature_item",
    struct="struct_item union_item",
    enum="enum_item",
    interface="trait_item",
    impl="impl_item",
    type="type_item",
    module="mod_item",
    macro="macro_definition",
    variable="const_item static_item field_declaration",
)
_PHP = _kinds(
    function="function_definition",
    method="method_declaration",
    interface="interface_declaration trait_declaration",
    enum="enum_declaration",
    variable="const_element",
) | {"class_declaration": "class"}
_PYTHON = _kinds(function="function_definition", type="type_alias_statement", variable="assignment") | {
    "class_definition": "class"
}
_RUBY = _kinds(function="method singleton_method", module="module", variable="assignment", test="call") | {
    "class": "class"
}

# These are the variance in `<in out T>`, and the `type` in `export type * from`.
_NEWER_TYPESCRIPT = rb"(?<=[<,\n])\s{0,40}(?:in out|in|out)(?= [A-Z])|(?<=export )type(?= \*)"

JAVASCRIPT = Language("JavaScript", (".js", ".jsx", ".mjs", ".cjs"), ("tree_sitter_javascript", "language"), _SCRIPT)
PYTHON = Language("Python", (".py", ".pyi"), ("tree_sitter_python", "language"), _PYTHON)
C = Language("C", (".c",), ("tree_sitter_c", "language"), _C)
CPP = Language("C++", (".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"), ("tree_sitter_cpp", "language"), _C)
BASH = Language("Bash", (".sh", ".bash"), ("tree_sitter_bash", "language"), _kinds(function="function_definition"))
LANGUAGES = (
    PYTHON,
    JAVASCRIPT,
    Language(
        "TypeScript",
        (".ts", ".mts", ".cts"),
        ("tree_sitter_typescript", "language_typescript"),
        _SCRIPT,
        _NEWER_TYPESCRIPT,
    ),
    Language("TSX", (".tsx",), ("tree_sitter_typescript", "language_tsx"), _SCRIPT, _NEWER_TYPESCRIPT),
    Language("Java", (".java",), ("tree_sitter_java", "language"), _JAVA),
    C,
    CPP,
    Language("C#", (".cs",), ("tree_sitter_c_sharp", "language"), _CSHARP),
    Language("Go", (".go",), ("tree_sitter_go", "language"), _GO),
    Language("Rust", (".rs",), ("tree_sitter_rust", "language"), _RUST),
    Language("PHP", (".php",), ("tree_sitter_php", "language_php"), _PHP),
    Language("Ruby", (".rb", ".rake"), ("tree_sitter_ruby", "language"), _RUBY),
    BASH,
)


def language_of(path: str) -> Language | None:
    ending = os.path.splitext(path)[1]
    return next((language for language in LANGUAGES if ending in language.endings), None)
