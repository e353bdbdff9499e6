"""The names that models learnt from other agents, for the tools and arguments that mean the same here.

Names are compared without case, `_` and `-`, so `filePath` is `file_path`.
"""

TOOLS = {
    "bash": "shell shell_command exec_command run_command run_shell_command run_terminal_cmd execute_command",
    "read_file": "read view view_file view_image",
    "read_multiple_files": "read_many_files",
    "write_file": "write create create_file write_to_file",
    "edit_file": "edit multi_edit str_replace replace insert search_replace",
    "edit_notebook": "notebook_edit",
    "apply_patch": "patch",
    "grep": "search_code grep_search grep_files search_file_content",
    "glob": "find_files glob_file_search",
    "list_directory": "ls list_dir list_files",
    "web_fetch": "fetch",
    "plan": "todo_write update_plan write_todos",
}
# Each of these takes the real tool's name in its argument `command`.
EDITORS = ("str_replace_based_edit_tool", "str_replace_editor")

# An alias holds for any tool that has the argument, and has none of the alias's own name.
ARGUMENTS = {
    "path": "file_path file file_name target_file absolute_path relative_path notebook_path dir dir_path directory "
    "target_directory",
    "paths": "files file_paths path",
    "command": "cmd",
    "background": "run_in_background is_background",
    "job": "job_id",
    "action": "edit_mode",
    "content": "contents file_text file_content text",
    "edits": "replacements changes",
    "find": "old_string old_str old_text old search",
    "replace": "new_string new_str new_text new_content new replacement insert_text content text",
    "all": "replace_all",
    "after": "insert_line insert_after",
    "before": "insert_before",
    "patch": "input patch_text diff",
    "pattern": "query regex glob glob_pattern",
    "glob": "include include_pattern file_pattern glob_pattern",
    "ignore_case": "i case_insensitive",
    "context": "context_lines",
    "source": "src from old_path new_source",
    "target": "destination dest to new_path",
    "query": "q prompt search_term",
    "url": "uri",
    "text": "message content question",
    "phases": "todos plan steps",
    "goal": "explanation",
    "title": "content step description",
    "state": "status",
    "arguments": "args parameters params input",
}
VALUES = {"pending": "todo", "in_progress": "doing", "completed": "done"}

# A tool that lacks one of these does what was meant without it: they comment, or only trim the output.
IGNORED = (
    "description explanation reason justification instruction comment note notes title id active_form "
    "priority prompt n line_numbers head_limit max_output_tokens yield_time_ms login unique require_unique"
)
# These switch on something that Teatro does not do, so only `false` may be dropped.
IGNORED_IF_FALSE = "append dry_run literal fixed_strings regex is_regex replace_all tty dangerously_disable_sandbox"


def folded(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def is_among(name: str, names: str) -> bool:
    return folded(name) in folded(names).split()


def own_tool(name: str) -> str:
    """Returns the name of Teatro's tool for another agent's, or nothing."""
    return next((own for own, others in TOOLS.items() if is_among(name, f"{own} {others}")), "")
