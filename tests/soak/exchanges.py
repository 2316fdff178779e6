"""What is asked and answered for a token, and how a caller reads it. `read` gives the outcome and the verdict."""

import json
import random
from dataclasses import dataclass

from tests.fuzz.readers import ENVELOPES
from tests.shims.apis.replies import FORMS
from tests.shims.apis.replies.markup import WRITERS
from tests.strategies import spelled

RIGHT = "right"
SPELLINGS = (
    '{"schema_version": "v2.1", "state": "ok", "result": %s}',
    '{"status": "ok", "result": %s}',
    "<response><status>ok</status><result>%s</result></response>",
    'INFO starting\n{"status": "ok", "result": %s}\nINFO done\n',
)
ROWS = {
    "application/json": ('{"rows":[', '{"KEY":"%s","n":1.10}', ",", "]}"),
    "application/xml": ("<rows>", "<row><KEY>%s</KEY></row>", "", "</rows>"),
    "application/x-ndjson": ("", '{"rows":[{"KEY":"%s"}]}\n', "", ""),
    "text/event-stream": ("", 'data: {"rows":[{"KEY":"%s"}]}\n\n', "", ""),
}


@dataclass(frozen=True)
class ToolCall:
    name: str
    size: int = 1000
    content_type = "application/json"

    @property
    def series(self):
        return "qwen_tool_requests_total", self.name

    def request(self, token):
        reader = {"X-Qwen-Output-Format": random.choice(list(ENVELOPES)), "X-Qwen-Schema-Version": "v2.0"}
        return f"/tools/{self.name}", reader, (SPELLINGS[0] % self._result(token, 0)).encode()

    def answer(self, token):
        return (random.choice(SPELLINGS) % self._result(token, self.size)).encode()

    def read(self, token, response, body):
        status, result = ENVELOPES[response.request_info.headers["X-Qwen-Output-Format"]](body)
        if status == "error":
            assert response.status >= 400
            return dict(dict(result)["error"])["code"], response.headers["X-Qwen-Verdict"]
        assert (response.status, status, result) == (200, "ok", spelled(self._result(token, self.size)))
        return RIGHT, response.headers["X-Qwen-Verdict"]

    @staticmethod
    def _result(token, size):
        row = f',"{"a" * 197}"'
        return f'["{token}",1.10{row * (size // len(row))}]'


@dataclass(frozen=True)
class Passthrough(ToolCall):
    content_type = "application/octet-stream"

    def answer(self, token):
        return token.encode() * (self.size // len(token))

    def read(self, token, response, body):
        if response.status != 200:
            return super().read(token, response, body)
        assert body == self.answer(token)
        return RIGHT, response.headers["X-Qwen-Verdict"]


@dataclass(frozen=True)
class Rows(ToolCall):
    """An ordinary API with no envelope. Its rows have a `title`, which `contract.toml` makes a `name`."""

    content_type: str = "application/json"
    is_translated: bool = True

    def request(self, token):
        return f"/tools/{self.name}/{'rows' if self.is_translated else 'other'}", {}, b"{}"

    def answer(self, token, key="title"):
        opening, row, between, closing = ROWS[self.content_type]
        row = row.replace("KEY", key) % (token * 10)
        return (opening + between.join([row] * (self.size // 170)) + closing).encode()

    def read(self, token, response, body):
        verdict = response.headers.get("X-Qwen-Verdict", "valid")  # it is left out where it is not known in time
        if response.status != 200:
            return json.loads(body)["result"]["error"]["code"], verdict
        assert body == self.answer(token, "name" if self.is_translated else "title")
        return RIGHT, verdict


@dataclass(frozen=True)
class Reply:
    """Some words and a call, which half of the time is left in the text as markup."""

    api: str
    content_type: str = "text/event-stream"

    @property
    def series(self):
        return "qwen_model_replies_total", self.api

    def request(self, token):
        return FORMS[self.api].PATH, {}, FORMS[self.api].request({})

    def answer(self, token):
        form, words, [[name, arguments]] = FORMS[self.api], *self._meant(token)
        parsed = {"content": words, "calls": [[name, json.dumps(arguments)]], "finish": "tool_calls"}
        leaked = {"content": words + random.choice(list(WRITERS.values()))([[name, arguments]]), "finish": "stop"}
        case = random.choice([parsed, leaked])
        return b"".join(form.events(case, 24)) if self.content_type == "text/event-stream" else form.whole(case)

    def read(self, token, response, body):
        if response.status != 200:
            return json.loads(body)["error"]["code"], response.headers["X-Qwen-Verdict"]
        if self.content_type == "text/event-stream":
            seen = FORMS[self.api].read_stream(body)
            verdict = seen.note["verdict"] if seen.note else "valid"
        elif response.headers["X-Qwen-Verdict"] == "failed":  # it cannot be read, and is forwarded as it came
            return response.headers["X-Qwen-Faults"], "failed"
        else:
            seen, verdict = FORMS[self.api].read_whole(body), response.headers["X-Qwen-Verdict"]
        if seen.error:
            assert not seen.calls
            return seen.error["code"], verdict
        assert (seen.content, seen.parsed_calls, seen.finish) == (*self._meant(token), "tool_calls")
        return RIGHT, verdict

    @staticmethod
    def _meant(token):
        return f"I will now run {token} for you.\n", [["shell", {"command": token}]]
