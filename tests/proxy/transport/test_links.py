import pytest
from multidict import CIMultiDict
from yarl import URL

from proxy.transport import links

BASE = "http://api.shop/v1?key=s3cret"


def rewritten(name, value, base=BASE, move=None):
    headers, mount = CIMultiDict({name: value}), links.Mount(URL(base), "/tools/t", "pod")
    links.rewrite(headers, URL(base).with_path("/v1/rows/7", keep_query=True), mount, move)
    return headers[name]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("/v1/a%2Fb?x=%2F&key=s3cret#top", "/tools/t/a%2Fb?x=%2F#top"),
        ("http://API.shop:80/v1?key=s3%63ret", "/tools/t"),
        ("#job", "/tools/t/rows/7#job"),
        ("8?page=2", "8?page=2"),
        ("../../login", "http://api.shop/login"),
        ("/v10?next=http://a", "http://api.shop/v10?next=http://a"),
        ("https://files.example/a?key=s3cret&b=1", "https://files.example/a?b=1"),
        ("HTTPS://Files.example:443/a/../b?", "HTTPS://Files.example:443/a/../b?"),
        ("http://[", "http://["),
    ],
)
def test_location(given, wanted):
    assert rewritten("Location", given) == wanted


def test_links_are_full_and_their_parameters_stay():
    given = '<?key=s3cret&page=2>; rel="next"; title="<8>", <https://docs.example/>; rel=help'
    wanted = '<http://pod/tools/t/rows/7?page=2>; rel="next"; title="<8>", <https://docs.example/>; rel=help'
    assert rewritten("Link", given) == wanted


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("/v1/rows?key=s3cret&page=2", "/tools/t/items?p=2"),
        ("http://api.shop/v1/rows?page=2#a", "http://pod/tools/t/items?p=2#a"),
        ("http://other/v1/rows?page=2", "http://other/v1/rows?page=2"),
    ],
)
def test_a_target_below_the_tool_is_moved(given, wanted):
    assert rewritten("Location", given, move={"/rows?page=2": "/items?p=2"}.__getitem__) == wanted


@pytest.mark.parametrize(
    ("base", "given", "wanted"),
    [
        (BASE, "a=1; path=/v1/admin;HttpOnly", "a=1; path=/tools/t/admin;HttpOnly"),
        (BASE, "a=1; Path=/v1", "a=1; Path=/tools/t"),
        (BASE, "a=1; Domain=.Shop; Path=/", "a=1; Path=/tools/t"),
        (BASE, "Path=/v1;  Domain=op ; Path=/v10; Secure", "Path=/v1;  Domain=op ; Path=/v10; Secure"),
        ("https://api.shop", "a=1; Secure; Path=/v1", "a=1; Path=/tools/t/v1"),
        ("https://api.shop", "__Secure-a=1; Secure; Path=/", "qwen__Secure-a=1; Path=/tools/t"),
    ],
)
def test_cookie(base, given, wanted):
    assert rewritten("Set-Cookie", given, base) == wanted


def test_a_renamed_cookie_goes_back_under_its_own_name():
    headers = CIMultiDict({"Cookie": "qwen__Secure-a=1; qwen__Host-b=2; qwen_c=3"})
    links.restore(headers, links.Mount(URL("https://api.shop"), "/tools/t"))
    assert headers["Cookie"] == "__Secure-a=1; __Host-b=2; qwen_c=3"


def test_a_followed_link_has_the_query_once_and_a_cookie_has_the_name_as_called(sidecar, upstream):
    upstream.script = lambda request: request.reply(
        b"", headers={"Location": f"{request.path}&page=2", "Set-Cookie": "a=1; Path=/"}
    )
    pod = sidecar(QWEN_TOOL_A_B_URL=f"{upstream.url}/v1?key=s3cret", QWEN_TOOL_A_B_ENVELOPE="passthrough")
    said = pod.get("/tools/a-b/rows").headers
    assert (said["Location"], said["Set-Cookie"]) == ("/tools/a-b/rows?page=2", "a=1; Path=/tools/a-b")
    pod.get(said["Location"])
    assert upstream.requests[1].path == "/v1/rows?key=s3cret&page=2"
