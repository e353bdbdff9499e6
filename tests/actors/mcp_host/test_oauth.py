"""Remote servers that want a sign-in or a key."""

import secrets

import httpx
import pytest

from teatro_lib.mcp import control_tools
from tests.support.mcp_guarded import guarded_server
from tests.support.mcp_setup import set_servers
from tests.support.model import call


@pytest.fixture
def guarded(stage):
    with guarded_server(stage) as server:
        yield server


def sign_in(stage, expect=0):
    command = stage.start("mcp", "auth", "safe", "--no-browser")
    address = command.stderr.readline().split()[-1]
    with httpx.Client(trust_env=False, follow_redirects=True) as browser:
        assert browser.get(address.rpartition("/")[0] + "/callback?code=other&state=other").status_code == 404
        assert "close this tab" in browser.get(address).text
    return stage.finish(command, expect=expect)


def test_a_sign_in_is_saved_renewed_and_ended(stage, client, guarded):
    (row,) = stage.json("mcp", "status")
    assert (row["state"], guarded.registrations) == ("needs sign-in", 0)
    assert "teatro mcp auth safe" in row["problem"]
    before = set(stage.home.glob("mcp-auth/*"))
    sign_in(stage)
    (saved,) = set(stage.home.glob("mcp-auth/*")) - before
    assert saved.stat().st_mode & 0o777 == 0o600
    assert (guarded.asked["scope"], guarded.asked["resource"]) == ("read", f"{guarded.origin}/mcp")
    assert client.call("safe__whoami", yolo=True).final == "You hold [the access token]"
    (status,) = stage.json("mcp", "auth-status")
    assert (status["signedIn"], status["renews"], status["scopes"]) == (True, True, ["read"])

    guarded.access = "expired"
    sessions = [client.start_call("safe__whoami", yolo=True) for _ in range(3)]
    assert [session.result().status for session in sessions] == ["done"] * 3
    assert guarded.grants == ["authorization_code", "refresh_token"]
    assert guarded.refresh in saved.read_text()

    assert "offers no way to revoke" in stage.run("mcp", "logout", "safe").stderr
    assert not saved.exists()
    assert "teatro mcp auth safe" in client.call("safe__whoami", yolo=True).error


def test_a_logout_revokes_both_tokens_or_says_that_it_could_not(stage, client, guarded):
    guarded.about["revocation_endpoint"] = f"{guarded.origin}/o/revocation"
    sign_in(stage)
    ended = stage.run("mcp", "logout", "safe")
    assert guarded.revoked == [guarded.refresh, guarded.access]
    assert "has revoked" in ended.stdout and not ended.stderr

    sign_in(stage)
    guarded.is_down = True
    set_servers(stage, safe={"url": f"{guarded.origin}/mcp", "disabled": True})
    assert "may work until they expire" in stage.run("mcp", "logout", "safe").stderr
    assert guarded.refresh in guarded.revoked and not stage.json("mcp", "auth-status")[0]["signedIn"]


def test_a_client_secret_goes_where_the_server_takes_it(stage, client, guarded):
    guarded.secret_in_form = secrets.token_hex(10)
    oauth = {"clientId": "ours", "clientSecret": guarded.secret_in_form}
    set_servers(stage, safe={"url": f"{guarded.origin}/mcp", "oauth": oauth})
    sign_in(stage)
    guarded.access = "expired"
    assert client.call("safe__whoami", yolo=True).status == "done"
    assert (guarded.grants, guarded.registrations) == (["authorization_code", "refresh_token"], 0)
    assert not any(guarded.secret_in_form in path.read_text() for path in stage.home.glob("mcp-auth/*"))


def test_an_outage_during_renewal_keeps_the_sign_in(stage, client, guarded):
    sign_in(stage)
    assert client.call("safe__whoami", yolo=True).status == "done"
    guarded.access, guarded.is_down = "expired", True
    error = client.call("safe__whoami", yolo=True).error
    assert "503" in error and "mcp auth" not in error
    guarded.is_down = False
    assert client.call("safe__whoami", yolo=True).status == "done"


def test_a_server_that_cannot_be_signed_in_to_is_explained_in_the_users_terms(stage, guarded):
    for about, words in [
        ({"registration_endpoint": None}, "set oauth.clientId"),
        ({"code_challenge_methods_supported": []}, "PKCE with S256.\n"),
        ({"issuer": "http://127.0.0.1:9", "token_endpoint": "http://127.0.0.1:9/token"}, "different issuer"),
    ]:
        guarded.about = about
        assert words in stage.run("mcp", "auth", "safe", "--no-browser", expect=1).stderr


def test_tokens_that_the_server_echoes_reach_neither_the_model_nor_a_file(stage, model, client, guarded):
    sign_in(stage)
    masked = "Send [the access token], or else [the refresh token]"
    model.play(call("toolbox", name="safe__whoami"), "Done.")
    stage.run("look it up")
    assert model.requests[-1].body.count(masked.encode()) == 2  # the instructions, and the tool's description
    assert (
        masked
        in client.call(control_tools.TOOL_NAMES[control_tools.GetPrompt], {"server": "safe", "name": "greet"}).final
    )
    (noted,) = stage.json("mcp", "status")[0]["prompts"]
    assert noted["description"] == masked
    stored = [path for path in stage.home.glob("projects/**/*") if path.is_file()]
    assert stored and not any(guarded.access.encode() in path.read_bytes() for path in stored)


def test_a_revoked_sign_in_asks_for_a_new_one_and_a_declined_one_keeps_the_old(stage, client, guarded):
    sign_in(stage)
    guarded.declines = True
    assert "declined: access_denied" in sign_in(stage, expect=1).stderr
    assert client.call("safe__whoami", yolo=True).status == "done"
    guarded.access = guarded.refresh = "revoked"
    registrations = guarded.registrations
    assert "teatro mcp auth safe" in client.call("safe__whoami", yolo=True).error
    assert guarded.registrations == registrations


def test_a_header_serves_in_place_of_a_sign_in_and_is_kept_from_the_model(stage, guarded):
    guarded.access = stage.env["PASS"] = secrets.token_hex(10)
    set_servers(stage, safe={"url": f"{guarded.origin}/mcp", "headers": {"Authorization": "Bearer ${PASS}"}})
    with stage.client() as client:
        assert client.call("safe__whoami", yolo=True).final.startswith("You hold [REDACTED:")
    stage.env["PASS"] = secrets.token_hex(10)
    assert "does not accept the Authorization header" in stage.json("mcp", "status")[0]["problem"]


def test_a_large_event_arrives_and_one_past_the_limit_fails_alone(stage, client, guarded):
    guarded.access = secrets.token_hex(10)
    set_servers(stage, safe={"url": f"{guarded.origin}/mcp", "headers": {"Authorization": f"Bearer {guarded.access}"}})
    assert client.call("safe__whoami", {"words": 2**20}, yolo=True).final == "a " * 2**20
    assert client.call("safe__whoami", {"words": 17 * 2**20}, yolo=True).status == "failed"
    assert client.call("safe__whoami", {"words": 9, "plain": True}, yolo=True).final == "a " * 9
    assert "limit of 32 MB" in client.call("safe__whoami", {"words": 17 * 2**20, "plain": True}, yolo=True).error
    assert client.call("safe__whoami", {"words": 1}, yolo=True).final == "a "
