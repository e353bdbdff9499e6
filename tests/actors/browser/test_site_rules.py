"""The rules hold for the pages that no call names, in both browsers."""

import json
import socket
import socketserver
import threading

import pytest

from teatro import Client
from tests.actors.browser.driver import Caller

PASSWORD = "pear-" + "tree&52-lake"


@pytest.fixture(params=["browser", "browser_page"], ids=["extension", "isolated"])
def do(request, client, site, other_site):
    if request.param == "browser":
        request.getfixturevalue("chrome")
    caller = Caller(client, request.param, request.node.name, target_origins=[site.url, other_site.url])
    yield caller
    caller.leave()


@pytest.fixture
def set_rules(user):
    path = user.home / "config.json"
    before = path.read_text()
    yield lambda **rules: path.write_text(
        json.dumps(json.loads(before) | {"safety": {"toolRules": {"browser*": rules}}})
    )
    path.write_text(before)


def test_a_denied_page_is_not_loaded_listed_or_read(do, set_rules, site, other_site):
    do("navigate", url=other_site.page(f'<title>Balance 42</title><a target=_blank href="{site.url}/form">Open</a>'))
    do("click", selector="a")
    set_rules(deny=[other_site.origin, f"{site.origin}/admin", f"{site.url}/admin"], requireConfirm=["re:/billing"])
    tabs = do("list_pages")
    assert "Balance" not in tabs and f"{other_site.url}/page" not in tabs and "not shown" in tabs

    other_site.paths.clear()
    assert "deny rule" in do("navigate", url=f"{site.url}/to?{other_site.url}/form")
    moves = "history.pushState(0, '', '/{0}'); said.innerText = '{0} figures'"
    page = site.page(f"""<a href=/admin/users>Users</a><iframe src="{other_site.url}/form"></iframe><p id=said></p>
        <button id=billing onclick="{moves.format("billing")}">Billing</button>
        <button id=admin onclick="{moves.format("admin")}">Admin</button>""")
    do("navigate", url=page)
    assert "deny rule" in do("click", selector="a")
    assert "/form" not in other_site.paths and "/admin/users" not in site.paths

    assert "figures" not in do("click", selector="#billing")
    assert "billing figures" in do("get_text") and "require-confirm rule" in do.asked[0].reason
    assert "figures" not in do("click", selector="#admin")
    assert "Refused because the deny rule" in do("get_text", True)


def test_a_redirect_waits_for_the_approval_of_its_site(client, chrome, site, other_site):
    do = Caller(client, "browser", "redirects")
    away = f"{site.url}/to?{other_site.url}/login"
    assert f"navigate to {other_site.url}/login" in do("navigate", url=away)
    do("navigate", url=site.page(f'<a href="{away}">Go</a>'))
    assert "not followed" in do("click", selector="a")
    assert "/login" not in other_site.paths
    do("navigate", url=f"{other_site.url}/form")
    do("navigate", url=away)
    do.leave()
    assert "/login" in other_site.paths


def test_a_password_that_the_page_shows_is_not_read(do, site):
    fields = f"""
        <p><label for=a>Your password</label><input id=a value="1{PASSWORD}">
        <p><input id=b value="2{PASSWORD}"><button aria-label="Hide password"></button>
        <p><input type=password value="3{PASSWORD}"><span title="3{PASSWORD}">You typed 3{PASSWORD}</span>
        <p><label>Name <input value=Ada></label>"""
    seen = do("navigate", url=site.page(fields)) + do("get_text") + do("get_html")
    assert "52-lake" not in seen and "→ Ada" in seen


def test_the_isolated_browser_goes_through_the_users_proxy(user, site):
    requests, is_open = [], threading.Event()

    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            if not is_open.is_set():
                self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
                return
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with socket.create_connection(site.server_address) as far:
                far.sendall(self.rfile.read1())
                self.wfile.write(far.makefile("rb").read())

    # This address leads to the site's own port, but is not one that skips every proxy.
    url = f"http://0.0.0.0:{site.server_port}"
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        environment = user.env | {"HTTPS_PROXY": f"http://ada:pw@127.0.0.1:{proxy.server_address[1]}"}
        with Client(user.project, environment) as client:
            do = Caller(client, "browser_page", "proxied", target_origins=[url])
            assert "The proxy refused" in do("navigate", True, url=f"{url}/form")
            is_open.set()
            assert "Your profile" in do("navigate", url=f"{url}/form")
        proxy.shutdown()
    assert requests[0].startswith(f"CONNECT 0.0.0.0:{site.server_port} ") and "Basic YWRhOnB3" in requests[0]
