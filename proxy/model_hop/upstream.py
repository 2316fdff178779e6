"""The model server, and a request that may have to be sent to it again."""

import asyncio
import contextlib

from multidict import CIMultiDict
from yarl import URL

from proxy.model_hop.judging import Judging
from proxy.model_hop.raw_text import may_refuse_option
from proxy.transport import bodies, headers, links, outbound
from proxy.transport.bodies import Body, Parcel, Stream
from proxy.transport.errors import Problem, TransportError
from proxy.transport.headers import Headers
from proxy.transport.inbound import Inbound
from proxy.transport.outbound import Answer, Client
from shims.apis.commands import Ask
from shims.apis.raw_text import SGLANG_HEADER

HEALTH_SECONDS = 20  # SGLang generates a token to answer
HEALTH_BODY_SECONDS = 0.5  # only the status counts


class ModelServer:
    def __init__(self, url: URL, client: Client, health_path: str) -> None:
        self._url, self._client, self._health_path = url, client, health_path

    async def obstacle(self) -> str | None:
        """Why it fails its health check, if it does."""
        path = self._health_path
        try:
            async with asyncio.timeout(HEALTH_SECONDS):
                answer = await self._client.request("GET", URL(f"{self._url}{path}", encoded=True), CIMultiDict())
        except TimeoutError:
            return "the model server cannot be reached: it did not answer in time"
        except TransportError as error:
            # A lack of descriptors says nothing of the server, and going unready would pass the load to other pods.
            is_ours = error.problem is Problem.OVERLOADED
            return None if is_ours else f"the model server cannot be reached: {error.message}"
        with answer, contextlib.suppress(TimeoutError, TransportError):  # closing it unread would reset the connection
            async with asyncio.timeout(HEALTH_BODY_SECONDS):
                while await answer.read_some():
                    pass
        has_no_check = path == "/health" and answer.status in (404, 405)  # as Ollama; any other path was chosen
        if answer.status < 400 or has_no_check:
            return None
        return f"the model server's health check answered HTTP {answer.status}"

    async def send(self, inbound: Inbound, forwarded: Headers, body: Stream | None) -> Answer:
        url = outbound.joined(self._url, inbound.path, inbound.query)
        answer = await self._client.request(inbound.method, url, forwarded, body)
        if location := answer.headers.get("Location"):
            answer.headers["Location"] = links.rewrite_url(location, url, links.Mount(self._url, ""))
        return answer

    async def pass_through(self, inbound: Inbound, body: Stream | None) -> None:
        with await self.send(inbound, _headers(inbound), body) as answer:
            await inbound.relay(answer)
        await inbound.finish_upload(answer)


class Prompt:
    """A client's request. Nothing else keeps its bytes, which are let go as soon as they cannot be needed again."""

    def __init__(self, judging: Judging, server: ModelServer) -> None:
        self._judging, self._inbound, self._server = judging, judging.inbound, server
        self._body = self._text = b""  # as it came, and inflated
        self._edited: bytes | None = None  # until it is sent

    async def read(self, into: Body | None = None) -> None:
        """Reads it, and opens the exchange."""
        inbound = self._inbound
        self._body = self._text = await inbound.read(into=into)
        try:
            self._text = await bodies.inflated(self._body, inbound.headers.get("Content-Encoding"), inbound.hold)
        except TransportError as error:
            if error.problem is not Problem.REQUEST_ENCODING:  # then it cannot be parsed, and the server says why
                raise
        await self._judging.open(self._text)

    async def send(self, ask: Ask, *, keep: bool) -> Answer:
        """As it came, if it cannot be edited."""
        self._edited = await self._judging.edited(ask, self._text) if ask.edits else None
        return await self._send(keep)

    async def send_again(self, ask: Ask, *, keep: bool) -> Answer | None:
        """None unless the server takes it, since the client is then to get what the first attempt brought."""
        try:
            self._edited = await self._judging.edited(ask, self._text)
            answer = await self._send(keep) if self._edited else None
        except TransportError:
            return None
        if answer and not is_readable_reply(answer):
            answer.close()
            return None
        return answer

    def forget(self) -> None:
        self._body = self._text = b""
        self._inbound.hold.release()

    async def _send(self, keep: bool) -> Answer:
        """With vLLM's option for the raw text. If that is refused, the client is to get what comes without it."""
        raw = self._judging.raw
        asking = _parcel_of(raw.with_option(self._edited or self._text)) if raw else None
        if raw and asking:
            answer = await self._post(asking, is_edited=True)
            if not may_refuse_option(answer.status):
                raw.begin_attempt(has_option=True)
                self._edited = None
                if not keep:
                    self.forget()
                return answer
            answer.close()
        is_edited = self._edited is not None
        answer = await self._post(self._parcel(keep), is_edited=is_edited)
        if raw:
            raw.begin_attempt(has_option=False)
            if asking and answer.status < 400:
                raw.pause_option()
        return answer

    def _parcel(self, keep: bool) -> Parcel:
        body, self._edited = self._edited or self._body, None
        if keep:
            return Parcel(body)
        self._body = self._text = b""
        return Parcel(body, self._inbound.hold)

    async def _post(self, parcel: Parcel, *, is_edited: bool) -> Answer:
        forwarded = _headers(self._inbound)
        headers.accept_only_readable_encodings(forwarded)
        if is_edited:
            headers.drop_body_headers(forwarded)
        if self._judging.raw and self._judging.raw.adds_header:
            forwarded[SGLANG_HEADER] = "1"
        if self._judging.span:
            forwarded.update(self._judging.span.headers)
        try:
            answer = await self._server.send(self._inbound, forwarded, parcel)
        finally:
            parcel.drop()  # the server may have answered before it had it all
        self._judging.note_answer(answer)
        return answer


def _parcel_of(body: bytes | None) -> Parcel | None:
    return Parcel(body) if body else None


def is_readable_reply(answer: Answer) -> bool:
    return answer.status < 300 and (answer.headers.get("Content-Encoding") or "identity").lower() in bodies.ENCODINGS


def is_stream(answer: Answer) -> bool:
    return answer.headers.get("Content-Type", "").lower().startswith("text/event-stream")


def _headers(inbound: Inbound) -> Headers:
    forwarded = headers.end_to_end(inbound.headers)
    forwarded["X-Forwarded-For"] = ", ".join([*forwarded.getall("X-Forwarded-For", ()), inbound.peer])
    return forwarded
