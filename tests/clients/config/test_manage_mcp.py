import pytest

from teatro.config.manage_mcp import add_server, change_server
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_lib.mcp.config import Entry
from teatro_lib.settings.edit import home_scope, project_scope

VALUE = "q7Zp" + "2mXv9Lk4"


@pytest.fixture
def scope(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "project" / ".git").mkdir(parents=True)
    return project_scope(Home(str(tmp_path / "home")), str(tmp_path / "project"), {})


@pytest.mark.parametrize(
    "entry",
    [
        Entry(url=f"https://example.com/mcp?api_key={VALUE}"),
        Entry(url=f"https://ann:{VALUE}@example.com/mcp"),
        Entry(command="server", args=("--token", VALUE)),
        Entry(command="server", args=(f"postgres://ann:{VALUE}@db/shop",)),
        Entry(command="server", env={"DATABASE_URL": f"postgres://ann:{VALUE}@db/shop"}),
    ],
)
def test_a_secret_is_written_to_the_home_but_not_to_a_project(scope, entry):
    with pytest.raises(UsageError, match="shared through git") as refusal:
        add_server(scope, "a", entry)
    assert VALUE not in str(refusal.value)
    add_server(home_scope(scope.home), "a", entry)


def test_references_and_ordinary_flags_are_written_and_a_later_secret_is_not(scope):
    arguments = ("--auth-mode", "oauth", "--max-tokens", "4096", "--token", "${TOKEN}", "postgres://a:${PASS}@db/x")
    add_server(scope, "a", Entry(command="server", args=arguments))
    with pytest.raises(UsageError, match="shared through git"):
        change_server(scope, "a", "env", {"API_KEY": VALUE})
    assert VALUE not in repr(change_server(scope, "a", "disabled", True).content)
