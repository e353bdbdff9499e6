"""What a refactoring or a check leaves out is told to the user."""

import subprocess

from teatro_core.messages.tools import InspectCall
from teatro_lib.sandbox_support import available_mechanism
from tests.support.projects import needs_servers, write


def test_a_move_names_the_files_that_it_may_break(stage):
    subprocess.run(["git", "init", "-q"], cwd=stage.project, check=True)
    files = {
        ".gitignore": "local/\n",
        "cart.py": "import time\n\n\ndef total():\n    return time.time()\n\n\ndef other():\n    pass\n",
        "main.py": "from cart import total\n",
        "local/script.py": "from cart import total\n",
        "local/unrelated.py": "subtotal = 1\n",
        "test_name.py": 'patch("cart.total")\n',
        "test_use.py": 'import cart\n\npatch.object(cart, "time")\n',
        "test_other.py": 'patch("cart.other")\n',
    }
    write(stage.project, files)
    for flag in ("--dry-run", "--yes"):
        told = stage.run("refactor", "move", "total", "cart.py", "sums.py", flag).stderr
        assert "may miss them: local/script.py. " in told
        assert "cart: test_name.py, test_use.py. " in told


@needs_servers
def test_a_change_that_is_too_wide_to_check_says_so(executor_with):
    lsp = executor_with(available_mechanism())
    users = {f"user{number}.ts": 'import { total } from "./cart";\ntotal();\n' for number in range(51)}
    write(lsp.project, {"tsconfig.json": "{}", "cart.ts": "export const total = () => 1;\n", **users})
    lsp.call("refactor_diff", {"action": "rename", "symbol": "total", "to": "due", "path": "cart.ts"})
    assert "was not checked beforehand" in str(lsp.result.output)
    edit = {"path": "cart.ts", "edits": [{"find": "1", "replace": "2"}]}
    request = lsp.request("edit_file", edit)
    seen = lsp.ask(
        InspectCall(session=lsp.session, task=lsp.task, turn=request.turn, call=request.call, folder=lsp.folder)
    )
    lsp.call("edit_file", edit, intent=seen.intent)
    assert "this edit has more" in str(lsp.result.output)
