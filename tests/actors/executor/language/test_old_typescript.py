from tests.actors.executor.files.file_tools import FileTools, visible


def test_a_tsc_that_is_no_server_is_named_with_the_remedy(tmp_path):
    tools = FileTools(tmp_path, path=tmp_path / "bin")
    tools.put("a.ts", "export const total = 1;\n")
    tools.put("../typescript/package.json", '{"name": "typescript", "version": "5.9.3"}')
    tools.put("../typescript/bin/tsc", "#!/bin/sh\nexit 1\n").chmod(0o755)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/tsc").symlink_to("../typescript/bin/tsc")
    failure = visible(tools.preview("refactor", action="rename", symbol="total", to="due").failure)
    assert "TypeScript 5.9.3" in failure and failure.endswith("npm install -g typescript-language-server")
