import asyncio
import gzip
import re
import shutil
import ssl
import subprocess
import tracemalloc

import pytest
from msgspec.structs import replace

from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.web.fetch import fetch
from teatro_core.messages.features import MAX_PAGE_SIZE, Features
from teatro_core.messages.sandbox import Sandbox
from teatro_core.util.addresses import AddressError
from tests.support.model import call
from tests.support.samples import tiny_png


@pytest.fixture
def get(workspace, site, shown):
    """The text of the result, or of the failure after `!`. Each look-up takes the next of `answers`."""

    def get(url, raw=False, offset=0, answers=()):
        left = list(answers)

        async def resolve(host):
            return left.pop(0)

        try:
            return shown(asyncio.run(fetch(site.url + url if url[0] == "/" else url, raw, offset, workspace, resolve)))
        except ToolError as error:
            return "!" + shown(error)
        except AddressError as error:
            return f"!{error}"

    return get


def allow(workspace, origin):
    workspace.options = replace(workspace.options, features=Features(private_origins=(origin,)))


def test_a_page_comes_as_markdown_or_raw(site, get):
    html = '<script>var x</script><form><h1>Café</h1><p>See <a href="b">this</a></p><img src="data:,xyz" alt="pic">'
    site.put("/docs/a", gzip.compress(html.encode("latin-1")), "text/html; charset=ISO-8859-1", content_encoding="gzip")
    assert get("/docs/a").split() == ["#", "Café", "See", f"[this]({site.url}/docs/b)", "pic"]
    assert get("/docs/a", raw=True) == html


def test_images_binaries_and_failures(site, get, workspace):
    site.put("/image", tiny_png(), "application/octet-stream")
    site.put("/binary", b"PK\0\0", "application/zip")
    site.put("/gone", "Moved to the attic", status=404)
    site.put("/damaged", gzip.compress(b"a" * 100)[:-9], content_encoding="gzip")
    assert asyncio.run(fetch(f"{site.url}/image", False, 0, workspace)).images[0].data == tiny_png()
    assert "neither text nor an image" in get("/binary")
    assert get("/gone") == "!The server answered 404 Not Found.\nMoved to the attic"
    assert "damaged" in get("/damaged")


def test_a_long_page_is_fetched_once_and_its_parts_add_up(site, get):
    page = "é€" * 30_000
    site.put("/long", page)
    parts = [get("/long")]
    while more := re.search(r"\n\[\d+ more bytes.* offset (\d+)\.\]$", parts[-1]):
        parts[-1:] = parts[-1][: more.start()], get("/long", offset=int(more[1]))
    assert ("".join(parts), len(parts), len(site.requests)) == (page, 3, 1)
    assert "past the end" in get("/long", offset=10**6)


def test_the_size_limit_holds_before_and_after_decompression(site, get):
    site.put("/large", b"a" * (MAX_PAGE_SIZE + 1))
    site.put("/packed", gzip.compress(bytes(60_000_000), 6), content_encoding="gzip")
    assert "limit of 5 MB" in get("/large")
    tracemalloc.start()
    answer, peak = get("/packed"), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "limit of 5 MB" in answer
    assert peak < 4 * MAX_PAGE_SIZE


def test_the_settings_bound_a_fetchs_size_and_time(site, get, workspace):
    def stall(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nthe start")
        handler.rfile.read()

    def limit(**limits):
        workspace.options = replace(workspace.options, features=replace(workspace.options.features, **limits))

    site.put("/page", b"a" * 100_001)
    limit(fetch_bytes=100_000)
    assert "limit of 0.1 MB" in get("/page")
    limit(fetch_seconds=0.2)
    site.pages["/slow"] = stall
    assert "no complete result" in get("/slow")


def test_redirects_on_a_host_are_followed_but_not_for_ever(site, get):
    site.put("/a", status=302, location="b")
    site.put("/b", "here")
    site.put("/loop", status=307, location="/loop")
    assert get("/a") == f"[Redirected to {site.url}/b]\nhere"
    assert "more than 5 times" in get("/loop")


def test_a_redirect_elsewhere_is_handed_back_or_refused(site, other_site, get):
    site.put("/away", status=301, location="https://docs.test/page")
    site.put("/inward", status=302, location=other_site.url)
    site.put("/file", status=302, location="file:///nothing")
    assert get("/away").startswith("The page redirects to https://docs.test/page\n")
    assert "private network" in get("/inward")
    assert "must start with https://" in get("/file")
    assert not other_site.requests


def test_a_name_that_leads_to_this_machine_is_refused(site, other_site, get):
    assert "private network" in get(f"http://docs.test:{site.server_port}/", answers=[["127.0.0.1"]])
    assert "private network" in get(other_site.url)
    assert not site.requests + other_site.requests


def test_each_hop_is_checked_and_connects_to_the_checked_address(site, get, workspace):
    allow(workspace, origin := f"http://docs.test:{site.server_port}")
    site.put("/a", status=302, location="/b")
    site.put("/b", "here")
    assert get(f"{origin}/a", answers=[["127.0.0.1"]] * 2).endswith("here")
    assert {request.headers["host"] for request in site.requests} == {f"docs.test:{site.server_port}"}
    assert "not found" in get(f"{origin}/a", answers=[["127.0.0.1"], []])


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_certificate_is_checked_against_the_name(site, get, workspace, tmp_path):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=docs.test -addext"
    subprocess.run([*make.split(), "subjectAltName=DNS:docs.test"], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    site.socket = context.wrap_socket(site.socket, server_side=True)
    site.put("/", "safe")
    workspace.environment[b"SSL_CERT_FILE"] = bytes(tmp_path / "cert")
    for host, expected in [("docs.test", "safe"), ("other.test", "mismatch")]:
        allow(workspace, origin := f"https://{host}:{site.server_port}")
        assert expected in get(origin, answers=[["127.0.0.1"]])


def test_a_proxy_gets_the_name_unless_it_is_known_to_be_private(site, get, workspace):
    workspace.environment[b"http_proxy"] = site.url.encode()
    site.put("http://docs.test/a", "by proxy")
    assert get("http://docs.test/a", answers=[[]]) == "by proxy"
    assert "private network" in get("http://docs.test/a", answers=[["127.0.0.1"]])
    assert len(site.requests) == 1


def test_a_closed_network_sends_nothing(site, get, workspace):
    workspace.options = replace(workspace.options, sandbox=Sandbox(network=False))
    assert "sandbox.network" in get("/")
    assert not site.requests


def test_a_task_fetches_only_with_approval_and_no_redirect_passes_a_rule(own_stage, model, site):
    site.put("/a", "<h1>Title</h1>", "text/html")
    site.put("/b", status=302, location="/secret")
    own_stage.run("config", "set", "tools.targetOrigin", site.url, "--global")
    model.play(call("web_fetch", url=f"{site.url}/a"), "Done.")
    own_stage.run("-y", "read it", expect=5)
    assert not site.requests
    own_stage.run("--yolo", "read it")
    assert model.requests[-1].results == ["# Title\n"]
    own_stage.run("config", "set", "safety.toolRules.web_fetch.deny", f"{site.url}/secret", "--global")
    model.play(call("web_fetch", url=f"{site.url}/b"), "Done.")
    own_stage.run("--yolo", "read it")
    assert [request.path for request in site.requests] == ["/a", "/b"]


@pytest.mark.parametrize(
    ("kind", "head", "codec"),
    [
        ("text/html", '<!-- <meta charset="utf-8"> --><META CHARSET=gbk>', "gbk"),
        ("text/html", '<meta http-equiv="Content-Type" content="text/html; charset=Shift_JIS">', "shift_jis"),
        ("application/rss+xml", "<?xml version='1.0' encoding='Big5'?>", "big5"),
        ("text/html; charset=utf-8", '<meta charset="gbk">', "utf-8"),
        ("text/html", '\ufeff<meta charset="gbk">', "utf-8"),
        ("text/plain", '<meta charset="gbk">', "utf-8"),
        ("text/html", '<meta charset="utf-16">', "utf-8"),
        ("text/html", '<meta charset="rot13"><![x y', "utf-8"),
    ],
)
def test_a_page_is_decoded_as_it_declares(site, get, kind, head, codec):
    site.put("/page", f"{head}<p>速度</p>".encode(codec), kind)
    assert "速度" in get("/page", raw=codec != "gbk")
