"""Names and places that give a secret away, and the code and settings that only look like them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_lib.secrets.detect import detect
from tests.lib.secrets.samples import masked
from tests.lib.secrets.syntaxes import GENERATORS, SYNTAXES, generated


def is_found_whole(syntax, value):
    text = f"first\n{syntax.replace('§', value)}\nlast\n"
    start = text.index(value)
    return any((found.start, found.end) == (start, start + len(value)) for found in detect(text.encode()))


@pytest.mark.parametrize("kind", GENERATORS)
def test_generated_values_are_found_whole(kind):
    syntaxes = ("SECRET_KEY = '§'", 'password: "§"', "  password: §", "DB_PASSWORD=§")
    if kind == "WordPress":  # its values may hold blanks, so they are always quoted
        syntaxes = ("define('AUTH_KEY', '§');", "define('NONCE_SALT', '§');")
    cases = [(syntax, value) for syntax in syntaxes for value in generated(kind, 100)]
    missed = [case for case in cases if not is_found_whole(*case)]
    assert len(missed) <= len(cases) * 0.02, missed


def test_a_telling_name_or_place_counts_in_each_syntax():
    values = [value for kind in ("letters and digits", "base64", "hex", "UUID") for value in generated(kind, 2)]
    assert [(syntax, value) for syntax in SYNTAXES for value in values if not is_found_whole(syntax, value)] == []


@pytest.mark.parametrize(
    ("syntax", "value"),
    [
        ("  POSTGRES_PASSWORD: §", "swordfish"),
        ("<password>§</password>", "Summer2024!"),
        ("$dbpass = '§';", "Summer2024!"),
        ("public $smtppass = '§';", "Summer2024!"),
        ("spring.datasource.password=§", "swordfish"),
        ('passphrase = "§"', "correct-horse-battery-staple"),
    ],
)
def test_a_password_that_a_person_chose_is_found(syntax, value):
    assert is_found_whole(syntax, value)


@pytest.mark.parametrize("value", ["k9'Zq,x7Lw;2", "'Fq*Xt5Xm,zL7", "3+pQ'Es9Y#e\\"])
@pytest.mark.parametrize("apostrophe", ["'\"'\"'", "'\\''", "''"])
def test_a_value_goes_on_after_a_quoted_apostrophe(value, apostrophe):
    assert is_found_whole("DB_PASSWORD='§'", value.replace("'", apostrophe))


@pytest.mark.parametrize(
    "text",
    [
        "API_KEY=$apiKey1",
        "DB_PASSWORD=$db_password2",
        "TESTS_PASS=10",
        "FIRST_PASS=done",
        "MAX_TOKEN=4096",
        "AUTH_ORIGIN=http://localhost:3000",
        "USE_PASSWORD=always",
        "ERROR_WRONG_PASSWORD: Final = 1323",
        "password: Optional[str] = None",
        "password = request.form['password2']",
        "token = tokens[i+1]",
        "token = cls(**dct)",
        "token = int(yyTab2[i+1])",
        "redis-cli -u redis://$host:$port",
        'dump --password="${:DUMP_PASSWORD}"',
        "$flag = '--password='.$options['password'];",
        "privateKey = bufToB64Url;",
        "secret = base64.b64decode(raw)",
        'url = "/login?password="+encodeURIComponent(p1)+"&a=1"',
        'TOKEN = r"[A-Za-z0-9_]+"',
        'password: "{{ vault_db_password }}"',
        "password: ${{ secrets.DB_PASSWORD }}",
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      key: password",
        "<password>${env.DB_PASSWORD}</password>",
        'key = "3f2a9c4e8b1d4f6a9c0e7b5d3a1f8c6e"',
        'newSecretKey("PBKDF2WithHmacSHA256")',
        "mkdir -p build/x86_64 && mysql -u root -p app",
    ],
)
def test_code_and_settings_are_shown_as_they_are(scope, text):
    assert masked(scope.redact(text)) == text


PARTS = ("password", "API_KEY", "=", ": ", '"', "'", "\\", "\n", " ", "<", ">", "(", "value", "x9Qz7Kp2", "[", "é", "-")


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from(PARTS), max_size=16).map("".join))
def test_a_finding_is_the_text_at_its_place(text):
    data = text.encode()
    assert all(found.secret and data[found.start : found.end] == found.secret for found in detect(data))
