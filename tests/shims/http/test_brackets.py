"""Names with brackets, in a query, a form and multipart."""

import pytest

from shims import ToolResponseError
from shims.http import links, multipart, requests
from shims.http.forms import FORM
from tests.contracts import contract, reader_of, source_of

MULTIPART = "multipart/form-data; boundary=b"
CHANGES = [
    'rename = "ROOT.tags", to = "ROOT.labels"',
    'rename = "ROOT.ids", to = "ROOT.keys"',
    'rename = "input.user.name", to = "input.name"',
    'scale = "input.items[].price", by = 100',
    'add = "input.items[].unit", default = "kg"',
    'scale = "ROOT.wait", by = 1000',
    'rename = "ROOT.page", to = \'ROOT."page[number]"\'',
    'rename = \'ROOT."sort.by"\', to = "ROOT.order"',
]


def sent(place, text):
    """`text` and the answer are written as a query, wherever the fields go."""
    source = source_of(contract(CHANGES).replace("ROOT", "query" if place == "query" else "input"), writer=1)
    part = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    parts = "".join(part.format(*pair.split("=")) for pair in text.split("&")) + "--b--\r\n"
    given = {
        "query": requests.Request("GET", query=text),
        "form": requests.Request("POST", body=text.encode(), content_type=FORM),
        "multipart": requests.Request("POST", body=parts.encode(), content_type=MULTIPART),
    }[place]
    [(request, _)] = requests.plan(given, source, reader_of(), None).forms
    body = request.body or given.body
    if place == "multipart":
        return "&".join(f"{each.name}={each.content.decode()}" for each in multipart.parts_in(body, MULTIPART))
    return request.query or body.decode()


@pytest.mark.parametrize("place", ["query", "form", "multipart"])
@pytest.mark.parametrize(
    ("given", "want"),
    [
        ("tags[]=a&tags[]=b", "labels[]=a&labels[]=b"),
        ("tags[]=a", "labels[]=a"),
        ("tags[0]=a&tags[1]=b&ids=1&ids=2", "labels[0]=a&labels[1]=b&keys=1&keys=2"),
        ("tags[x][]=a&tags[y]=0&tags[y]=1", "labels[x][]=a&labels[y]=0&labels[y]=1"),
        ("user[age]=7&z=1&user[mail]=m&wait[]=1&wait[]=2", "user[age]=7&z=1&user[mail]=m&wait[]=1000&wait[]=2000"),
        ("other[]=1&other[]=2&other[][a]=3&tags[]=a", "other[]=1&other[]=2&other[][a]=3&labels[]=a"),
        ("page=2&page[size]=9", "page[number]=2&page[size]=9"),
        ("sort.by=a&tags.x=b", "order=a&tags.x=b"),
    ],
)
def test_they_are_migrated_and_keep_their_style(place, given, want):
    assert sent(place, given) == want


@pytest.mark.parametrize("place", ["query", "form", "multipart"])
@pytest.mark.parametrize(
    ("given", "why"),
    [
        ("wait[gte]=5", "no number"),
        ("tags=a&tags[]=b", "two ways"),
        ("tags[0]=a&tags[0]=b", "two ways"),
        ("tags[][a]=1", "read differently"),
        ("tags[0].a=1", "read differently"),
        ("tags" + "[a]" * 500 + "=1", "read differently"),
    ],
    ids=lambda text: text[:20],
)
def test_one_that_cannot_be_migrated_for_certain_is_refused(place, given, why):
    with pytest.raises(ToolResponseError, match=f"bad_request.*{why}"):
        sent(place, given)


@pytest.mark.parametrize("place", ["form", "multipart"])
def test_a_path_leads_into_them(place):
    assert sent(place, "user[name]=bob") == "name=bob"
    assert sent(place, "items[0][price]=19.99") == "items[0][price]=1999&items[0][unit]=kg"
    for given, why in (("items[5][price]=1", "not numbered"), ("user.name=bob", "dots")):
        with pytest.raises(ToolResponseError, match=f"bad_request.*{why}"):
            sent(place, given)


def test_encoded_brackets_count_and_keep_their_bytes():
    assert sent("query", "user%5Bage%5D=7&tags%5B%5D=a") == "user%5Bage%5D=7&labels[]=a"


def test_a_link_comes_back_with_the_readers_names():
    lineages = source_of(contract('rename = "query.tags", to = "query.labels"')).contract_file.lineages
    assert links.moved(lineages, [1], 0, "/rows?labels[0]=a&page=2") == "/rows?tags[0]=a&page=2"


def test_a_parameter_with_brackets_moves_into_xml():
    source = source_of(contract('rename = "query.tags", to = "input.r.tag"'), writer=1)
    given = requests.Request("POST", "", "tags[]=a&tags[]=b", None, b"<r/>", "text/xml")
    [(request, _)] = requests.plan(given, source, reader_of(), None).forms
    assert request.body == b"<r><tag>a</tag><tag>b</tag></r>"
