"""Exchanges of the frontends of vLLM 0.35 and SGLang 1.0 with a scripted model, asked for the raw text.

The first line of `captures/raw.jsonl.xz` gives each token id's bytes. Each other line has:

    case, server, api, request, reply   what was asked of whom, and the answer
    made          the calls that the script meant, as [name, arguments]
    healthy       the client has to get the reply byte for byte
    want          model-labelled: the most [wrong, lost] calls that an `eager` client may have, and a `fault`
    undecidable   why a client may do worse than directly
"""

import json
import lzma
import re
from functools import cache

from tests.shims.apis.replies import CAPTURES

_MESSAGES = r'\[(?:\{"message":"(?:[^"\\]|\\.)*","tokens":\[[\d,]*],"type":"raw_message_tokens"})?]'
_ONLY_IDS = r'data: .*"delta":\{},"logprobs":null,"finish_reason":null,"token_ids":null}].*\n\n'


@cache
def _lines():
    return list(map(json.loads, lzma.decompress((CAPTURES / "raw.jsonl.xz").read_bytes()).splitlines()))


def exchanges(stream=None, **fields):
    chosen = (each for each in _lines()[1:] if each.items() >= fields.items())
    return [each for each in chosen if stream in (None, each["request"]["stream"])]


def unasked(exchange):
    """What its server answers when it is not asked for the raw text."""
    reply = re.sub(r'data: .*"sglext":.*\n\n|,"sglext":\{"output_ids":\[\[[\d,]*]]}', "", exchange["reply"])
    reply = re.sub(rf'("(?:in|out)put_messages":){_MESSAGES}', r"\1null", reply)
    return re.sub(_ONLY_IDS, "", re.sub(r'("(?:prompt_)?token_ids":)\[[\d,]*]', r"\1null", reply)).encode()


def detokenized(server, request):
    """The server's answer to `/detokenize`."""
    text = bytes.fromhex("".join(_lines()[0][str(id)] for id in json.loads(request)["tokens"])).decode(errors="replace")
    return json.dumps({"text" if server == "sglang" else "prompt": text}).encode()


def calls_in(body):
    """Of a whole reply or a stream, in chat or Responses, as [name, arguments]. Broken arguments stay text."""
    lines = [body] if body.startswith(b"{") else [line[5:] for line in body.splitlines() if line.startswith(b"data: {")]
    calls = {}
    for data in map(json.loads, lines):
        items = data.get("response", data).get("output") or ()
        calls |= {n: [item["name"], item["arguments"]] for n, item in enumerate(items) if "arguments" in item}
        for choice in data.get("choices", ()):
            for n, entry in enumerate((choice.get("delta") or choice.get("message") or {}).get("tool_calls") or ()):
                call = calls.setdefault(entry["index"] if "delta" in choice else n, ["", ""])
                call[0] += entry["function"].get("name") or ""
                call[1] += entry["function"].get("arguments") or ""
    return [[name, _parsed(arguments)] for name, arguments in calls.values()]


def _parsed(arguments):
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments
