"""The quick look that spares most lines of a log from the masker never spares a credential."""

import json

import pytest

from cas.logs import masking

VALUE = "Zq81LmXw20Rt55Yb"
NAMES = """api_key apiKey voice_key_2 authToken client_secret secret_value password passwd pass
    passphrase pass_phrase passcode pwd pw psk auth Authorization sig signature credential
    credentials creds cookie session jwt GH_PAT DB_PASS""".split()  # noqa: SIM905
STARTS = "ghp_ ghs_ github_pat_ glpat- xoxb- r8_ gsk_ ya29. sk- rk_ hf_ xai- pypi-".split()  # noqa: SIM905


@pytest.mark.parametrize(
    "fields",
    [
        *({name: VALUE} for name in NAMES),
        *({"note": f"one\n{start}{VALUE}"} for start in STARTS),
        {"note": f"https://example.com/a?sig={VALUE}"},
        {"note": f"https://me:{VALUE}@example.com"},
        {"note": f'"password": "{VALUE}"'},
        {"note": f"login --password {VALUE}"},
        {"note": f"password = {VALUE}"},
        {"note": f"Bearer {VALUE}"},
    ],
)
def test_a_line_with_a_credential_is_searched(fields):
    assert VALUE not in str(masking.masked_entry(fields))
    assert not masking.is_surely_clean(json.dumps(fields).encode(), set())


@pytest.mark.parametrize("secret", ['open"sesame', "open\\sesame", "s\xe9same-12", "open/sesame"])
def test_an_escape_does_not_hide_a_known_secret(secret):
    line = json.dumps({"note": secret}).replace("/", "\\/").encode()
    assert not masking.is_surely_clean(line, {secret})


def test_ordinary_words_need_no_search():
    fields = {
        "prompt": 'a "design" in its first pass by the author\nat scale=2',
        "image_path": "keyframes/a.png",
    }
    assert masking.is_surely_clean(json.dumps(fields | {"tokens": 5}).encode(), {VALUE})
