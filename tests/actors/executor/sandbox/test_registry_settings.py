"""What commands see of a package manager's settings that hold a credential."""

import pytest

from teatro_actors.executor.sandbox.registry_settings import without_credentials


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        (".npmrc", "\ufeff@a:registry=https://x/\r\n//x/:_authToken=hush\r\n", "@a:registry=https://x/\n"),
        (".npmrc", "; _auth=hush\n_PASSWORD = hush\nproxy=http://ada:hush@x # hush\nhush\n", "proxy=http://x\n"),
        (".npmrc", "//x/:_authToken=${TOKEN}\n//y/:_authToken=${A}hush\n", "//x/:_authToken=${TOKEN}\n"),
        (".npmrc", "@auth0:registry=https://x\nkey=hush\n", "@auth0:registry=https://x\n"),
        (".yarnrc.yml", "npmScopes:\n  a:\n    npmAuthToken: hush\n    b: c\n", "npmScopes:\n  a:\n    b: c\n"),
        (".yarnrc.yml", "npmAuthToken: >\n  a: hush\n", None),
        (".yarnrc.yml", "npmScopes: {a: {npmAuthToken: hush}}\n", None),
        (".m2/settings.xml", "<a><servers>\nhush</servers><!-- hush --><password>hush</password></a>", "<a></a>"),
        (
            ".m2/settings.xml",
            "<a><db.token>hush</db.token><url>http://a:hush@x</url></a>",
            "<a><url>http://x</url></a>",
        ),
        (".m2/settings.xml", "<password>hush", None),
    ],
)
def test_credentials_are_left_out(name, text, shown):
    assert without_credentials(name, text) == shown
