import hashlib
import os
from pathlib import Path

import pytest

from teatro.services.local_model import hub
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home

WEIGHTS = b"GGUF" + bytes(range(256)) * 1000
NAMES = ("mmproj-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf", "m-Q8_0.gguf", "F16/m-00001-of-00002.gguf")


@pytest.fixture
def mirror(json_site, tmp_path):
    """As on the hub, a file's address redirects to a store at another origin."""
    store = json_site({})
    blob = {"size": len(WEIGHTS), "sha256": hashlib.sha256(WEIGHTS).hexdigest(), "pointerSize": 131}
    siblings = [{"rfilename": "README.md"}, *({"rfilename": name, "lfs": blob} for name in NAMES)]
    api = json_site(
        {
            "/api/models/maker/m": {"sha": "abc", "siblings": siblings},
            "/maker/m/resolve/abc/m-Q4_K_M.gguf": lambda request: request.answer(302, Location=f"{store.url}/blob"),
        }
    )
    api.store, api.env = store, {"HF_ENDPOINT": api.url + "/", "HF_TOKEN": os.urandom(8).hex()}
    api.locate = lambda name="maker/m": hub.locate(name, Home(str(tmp_path)), api.env)
    return api


@pytest.mark.parametrize(("wanted", "file"), [("", NAMES[2]), (":q8_0", NAMES[3]), (f":{NAMES[1]}", NAMES[1])])
def test_a_name_chooses_one_whole_model(mirror, wanted, file):
    assert mirror.locate("maker/m" + wanted).url.endswith("/" + file)


def test_a_wrong_name_says_what_there_is(mirror):
    with pytest.raises(UsageError, match=r"It has m-UD-Q4_K_M.gguf, m-Q4_K_M.gguf, m-Q8_0.gguf\.$"):
        mirror.locate("maker/m:Q2")
    with pytest.raises(TeatroError, match="404"):
        mirror.locate("maker/other")


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_broken_download_goes_on(mirror, honours_ranges):
    download, steps = mirror.locate(), []
    mirror.store.pages["/blob"] = lambda r: r.answer(200, WEIGHTS[:1000], **{"Content-Length": len(WEIGHTS)})
    with pytest.raises(TeatroError, match="goes on from there"):
        hub.fetch(download, mirror.env, steps.append)
    assert not os.path.exists(download.path)
    mirror.store.pages["/blob"] = lambda r: r.answer(206, WEIGHTS[1000:]) if honours_ranges else r.answer(200, WEIGHTS)
    hub.fetch(download, mirror.env, steps.append)
    assert Path(download.path).read_bytes() == WEIGHTS and steps[-1] == len(WEIGHTS)
    assert mirror.store.seen[-1].headers["range"] == "bytes=1000-"
    assert "authorization" in mirror.seen[-1].headers and "authorization" not in mirror.store.seen[-1].headers


@pytest.mark.parametrize("sent", [WEIGHTS[::-1], WEIGHTS + b"more"], ids=["changed", "longer"])
def test_other_bytes_than_the_listed_ones_are_removed(mirror, sent):
    download = mirror.locate()
    mirror.store.pages["/blob"] = lambda request: request.answer(200, sent)
    with pytest.raises(TeatroError, match="does not match"):
        hub.fetch(download, mirror.env, lambda _: None)
    assert not os.listdir(os.path.dirname(download.path))
