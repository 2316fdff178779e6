"""A tool's secrets stay out of whatever the sidecar quotes of it."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from proxy.settings.values import headers_in
from proxy.tool_hop.masking import Secrets

SPELLINGS = [
    str,
    quote,
    quote_plus,
    html.escape,
    lambda text: quote(quote(text, safe="")),
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
]


@given(st.text(st.characters(codec="utf-8"), min_size=4, max_size=12), st.sampled_from(SPELLINGS))
def test_a_secret_is_hidden_in_any_spelling(secret, spell):
    secrets = Secrets(URL(f"http://shop/?key={quote(f'k{secret}k', safe='')}", encoded=True))
    assert secrets.mask(f"no {spell(f'k{secret}k')} here") == "no *** here"


@pytest.mark.parametrize(
    ("url", "header", "text", "masked"),
    [
        ("http://ann:p%40ssword@shop", None, "ann p@ssword YW5uOnBAc3N3b3Jk", "ann *** ***"),
        ("http://shop?v=1&t0ken", None, "1 of /?v=1&t0ken, v=12", "1 of /?***&***, v=12"),
        ("http://shop", ("Authorization", "Bearer a.b-c"), "bad token a.b-c", "bad token ***"),
        ("http://shop", ("Cookie", "sid=abcd; b=efgh"), "abcd or efgh", "*** or ***"),
        ("http://shop", None, "nothing", "nothing"),
    ],
)
def test_what_is_a_secret(url, header, text, masked):
    assert Secrets(URL(url), [header] if header else []).mask(text) == masked


@pytest.mark.parametrize("before", range(25))
def test_an_excerpt_shows_no_part_of_a_secret(before):
    excerpt = Secrets(URL("http://shop?key=ABCDEFGH")).excerpt(b"." * before + b"ABCDEFGH " * 50, 20)
    assert excerpt and set(excerpt) <= set(".* ")


def test_a_link_keeps_plain_words_and_loses_keys():
    secrets = Secrets(URL("http://shop?index=products&key=letmein"), [("X-Key", "s3cret")])
    assert secrets.mask_link("/products?k=s3cret&next=%2F%3Fkey%3Dletmein") == "/products?k=***&next=%2F%3F***"


@pytest.mark.parametrize(("envelope", "status"), [("expect", 200), ("wrap", 500)])
def test_an_error_quotes_no_secret_even_after_a_rotation(sidecar, upstream, tmp_path, envelope, status):
    (file := tmp_path / "headers").write_text("X-Key: s3cret-first")
    own = {"URL": f"{upstream.url}?key=s3cret-query", "HEADERS_FILE": file, "ENVELOPE": envelope}
    pod = sidecar(**{f"QWEN_TOOL_T_{name}": value for name, value in own.items()})
    file.write_text("X-Key: s3cret-second")
    upstream.answer(b"{no: s3cret-query s3cret-first s3cret-second", status=status)
    body = pod.post("/tools/t").body
    assert b"no: *** *** ***" in body and b"s3cret" not in body


def test_spaces_and_comments_are_no_part_of_a_header_value(tmp_path):
    (file := tmp_path / "headers").write_text("# all\nA: k1  # May\nB:\t\xa0blue \t\r\nC: a#b c\n", "utf-8-sig")
    assert headers_in(file) == [("A", "k1"), ("B", "blue"), ("C", "a#b c")]
