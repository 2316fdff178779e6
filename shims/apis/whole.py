"""Judges a whole reply. This changes nothing else, so another process can do it."""

from msgspec import Struct

from shims.apis import wire
from shims.apis.api import Api, Identity, Progress
from shims.apis.attempt import Attempt
from shims.apis.fast_path import agrees_with, is_healthy
from shims.apis.request import Request
from shims.apis.wire import Broken, Json
from shims.calls import Correction, Policy, RawText
from shims.faults import Fault, ModelReason
from shims.json import exact


class JudgedReply(Struct, frozen=True):
    identity: Identity
    faults: tuple[Fault, ...] = ()
    body: bytes | None = None  # if it has changed
    dead_end: ModelReason | None = None
    tokens: int = 0
    has_read_raw: bool = False
    corrections: tuple[Correction, ...] = ()


class WholeJudge(Struct, frozen=True):
    api: Api
    request: Request
    policy: Policy
    dead_end: bytes | None = None  # an earlier attempt, which a later one has to do better than

    def cost_of_schemas(self, body: bytes) -> int:
        return sum(self.request.constraints.tools.costs_of_compiling(body))

    def judge(self, body: bytes, raw: RawText | None = None) -> JudgedReply:
        try:
            reply = wire.read(body, "the reply")
            return self._if_healthy(reply, raw) or self._judge(reply, raw)
        except Broken as broken:
            return JudgedReply(Identity(), (broken.fault,))

    def judge_if_healthy(self, body: bytes, raw: RawText | None) -> JudgedReply | None:
        """Takes the fast path alone, whose cost for each byte is small whatever the bytes are."""
        try:
            return self._if_healthy(wire.read(body, "the reply"), raw)
        except Broken:
            return None

    def _if_healthy(self, reply: Json, raw: RawText | None) -> JudgedReply | None:
        summary = self.api.summarize(reply)
        if summary is None or not is_healthy(summary, self.request.constraints, self.policy):
            return None
        if raw and not (self.request.constraints.tools.invites_calls and agrees_with(summary, raw)):
            return None
        identity = Identity()
        identity.note(reply)
        return JudgedReply(identity, has_read_raw=raw is not None)

    def _judge(self, reply: Json, raw: RawText | None) -> JudgedReply:
        attempt = Attempt(self.api, self.request, self.policy)
        identity = attempt.decoder.identity
        identity.note(reply)
        attempt.take(attempt.decoder.read_whole(reply))
        if attempt.decoder.progress < Progress.FINISHED:
            return JudgedReply(identity)
        attempt.settle(raw)
        release, end = attempt.rest()
        body = None
        if attempt.dead_end and self.dead_end:
            earlier = wire.object_in(self.dead_end)
            body = exact.dumps(earlier | {"usage": reply["usage"]} if "usage" in reply else earlier)
        elif release.frames is None:
            self.api.encoder(self.request).revise_whole(reply, [*release.events, end])
            body = exact.dumps(reply)
        faults, corrections = tuple(attempt.faults), tuple(attempt.corrections)
        return JudgedReply(identity, faults, body, attempt.dead_end, attempt.tokens, attempt.has_read_raw, corrections)
