"""Whatever bytes a server sends when it has been asked for the raw text."""

import json

from shims.apis import APIS
from shims.apis.raw_text import Asked, TokenIds
from tests.shims.apis.replies import FORMS, recorded
from tests.shims.apis.replies.script import pieces

CHOICES = {"api": ("chat", "responses"), "size": (61, 1, 7)}


def check(data, api="chat", size=61):
    def start(is_asked):
        return APIS[FORMS[api].PATH].raw_source.tap(Asked(is_asked, is_asked), None, 1 << 20)

    for is_asked in (False, True):
        whole, split = start(is_asked), start(is_asked)
        passed = whole.whole(data), b"".join(map(split.feed, pieces(data, size))) + split.close()
        assert is_asked or passed == (data, data), "what the client asked for is untouched"
        assert not _is_json(data) or _is_json(passed[0]), "JSON stays JSON"
        for result in (whole.result(), split.result()):
            if isinstance(result, TokenIds):
                result.request("qwen")
                result.text_in(data)


def _is_json(data):
    try:
        json.loads(data, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def seeds():
    for exchange in recorded.exchanges(case="xml-noarg"):
        yield exchange["reply"].encode()[-6000:], {"api": exchange["api"]}
