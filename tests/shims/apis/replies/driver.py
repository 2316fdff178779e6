"""Does for an exchange what the shell does, with no sockets."""

from shims.apis import APIS, Exchange, Policy
from shims.apis.commands import Ask, BreakOff, Close, Refuse, Send, Settle
from shims.faults import codes_of, verdict_of


class Driver:
    """`requests` is what the server has been sent, and `outcome` how the client's stream or the last attempt ended."""

    def __init__(self, path, request, raw=None, **policy):
        api = APIS[path]
        self.exchange = Exchange(api, api.read_request(request), Policy(**policy))
        self.outcome = self.refusal = None
        self.requests, self.raw = [], raw
        self._request, self._is_streaming = request, False
        self._ask(self.exchange.start())

    @property
    def faults(self):
        return self.exchange.faults

    @property
    def codes(self):
        return codes_of(self.faults)

    @property
    def verdict(self):
        return verdict_of(self.faults)

    @property
    def is_asking_again(self):
        return isinstance(self.outcome, Ask)

    def refuse(self, status):
        """Whether the request is sent again."""
        if ask := self.exchange.refused(status):
            self._ask(ask)
        return ask is not None

    def whole(self, body):
        """What the client gets; None if the model is asked again."""
        self.outcome = command = self.exchange.take_whole(body, self.exchange.whole_judge.judge(body, self.raw))
        if isinstance(command, Ask):
            return self._ask(command)
        self.refusal = command.fault if isinstance(command, Refuse) else None
        return body if self.refusal or command.body is None else command.body

    def feed(self, chunk):
        self._begin()
        if self.exchange.holds(chunk):
            return b""
        return chunk if self.exchange.passes(chunk) else self._obey(self.exchange.feed(chunk))

    def end(self, fault=None):
        if not self.is_asking_again:
            self._begin()
        return b"" if isinstance(self.outcome, Close | BreakOff) else self._obey(self.exchange.end(fault))

    def _begin(self):
        if not self._is_streaming:
            self._is_streaming, self.outcome = True, None
            self.exchange.begin_stream()

    def _obey(self, commands):
        sent = b""
        for command in commands:
            match command:
                case Send(pieces):
                    sent += b"".join(pieces)
                case Settle():
                    sent += self._obey(self.exchange.settle(self.raw))
                case Ask():
                    self.outcome, self._is_streaming = command, False
                    self._ask(command)
                case _:
                    self.outcome = command
        return sent

    def _ask(self, ask):
        self.requests.append(ask.edited(self._request) or self._request)
