"""Calls a tool that is an HTTP service."""

import asyncio
import contextlib
from pathlib import Path
from ssl import SSLContext
from urllib.parse import unquote_plus

from multidict import CIMultiDict
from yarl import URL

from proxy.settings import ToolSettings, values
from proxy.telemetry.logs import Log
from proxy.tool_hop.credentials import CredentialFile, client_certificate
from proxy.tool_hop.masking import Secrets, basic_login
from proxy.tool_hop.messages import Output, Request
from proxy.transport import links, outbound
from proxy.transport.errors import TransportError
from proxy.transport.headers import REQUEST_ID, Headers
from proxy.transport.outbound import Client, Sender
from shims.http.bare import may_be_text

START_BYTES = 1024
START_SECONDS = 2


class Service:
    def __init__(self, tool: ToolSettings, url: URL, client: Client, log: Log) -> None:
        self.url, self.client, self._tool = url.with_user(None), client, tool
        self.address = f"{url.host_subcomponent}:{url.port}"
        self._url_with_login, self._login = url, basic_login(url)
        self.secrets = Secrets(url)  # replaced whenever the headers' file is read
        self._secrets_by_base: dict[URL, Secrets] = {}
        self._last_read: list[tuple[str, str]] = []
        self._secret_headers = self._last_read
        self._headers: CredentialFile[Headers] | None = None
        if tool.headers_file:
            self._headers = CredentialFile(tool.headers_file, self._read_headers, log, Headers())
        self._certificate = client_certificate(tool.cert_file, tool.ca_file, log) if tool.cert_file else None

    @property
    def tls(self) -> SSLContext | None:
        """For each request to this tool: its roots, and its client certificate."""
        return self._certificate.current() if self._certificate else self._tool.ca_file

    def mount_for(self, request: Request) -> links.Mount:
        """Under the tool's name as the caller spelled it, since a cookie's Path must match that."""
        if request.own_path is not None:
            base = self._base_for(request)
            if base not in self._secrets_by_base:  # what the caller has written itself is no secret from it
                with_login = URL(f"{self._url_with_login.with_query(None)}?{base.raw_query_string}", encoded=True)
                self._secrets_by_base[base] = Secrets(with_login, self._secret_headers)
            return links.Mount(base, "", mask=self._secrets_by_base[base].mask_link, own_path=request.own_path)
        return links.Mount(self.url, f"/tools/{request.name or self._tool.name}", request.host, self.secrets.mask_link)

    async def call(self, request: Request, sender: Sender | None = None, url: URL | None = None) -> Output:
        """The answer is still unread, and its links are still the tool's own."""
        base = self.url if request.own_path is None else self._base_for(request)
        url = url or outbound.joined(base, request.rest, request.query)
        if request.own_path is None and ("Cookie" in request.headers or "Destination" in request.headers):
            links.restore(request.headers, self.mount_for(request))
        given = request.headers
        if request.gets_credentials and (self._login or self._headers or "Origin" in given):
            # In a copy, or a retry would take the first try's for the caller's own.
            given = self.with_credentials(given.copy(), request.id, keeps_own=request.own_path is not None)
        else:
            given.setdefault(REQUEST_ID, request.id)
        asked = url
        if request.ends_in_question_mark and not url.raw_query_string:
            asked = url.with_path(f"{url.raw_path}?", encoded=True)
        answer = await (sender or self.client).request(request.method, asked, given, request.body, self.tls)
        output = Output(b"", answer.status, answer.headers, unread=answer, answer=answer, url=url, phrase=answer.reason)
        output.secrets, output.replica = self.secrets, self.replica_of(answer)
        if answer.status >= 400:
            output.failure = f"the tool answered HTTP {answer.status}"
        elif (
            (answer.status == 206 or request.method == "HEAD")
            and request.is_answer_read
            and _is_of_text(request, output)
        ):
            try:
                output.start_of_file = await self._start_of(url, given)
            except BaseException:
                output.close()
                raise
        return output

    async def _start_of(self, url: URL, given: Headers) -> bytes | None:
        """Text is read only if it is JSON, which neither a later part of it nor its HEAD can show."""
        asking = CIMultiDict((name, value) for name, value in given.items() if not name.lower().startswith("if-"))
        asking.update({"Range": f"bytes=0-{START_BYTES - 1}", "Accept-Encoding": "identity"})
        with contextlib.suppress(TransportError, TimeoutError):
            async with asyncio.timeout(START_SECONDS):
                answer = await self.client.request("GET", url, asking, None, self.tls)
                with answer:
                    if answer.status in (200, 206) and "Content-Encoding" not in answer.headers:
                        return bytes(await answer.read_some())[:START_BYTES]
        return None

    def replica_of(self, answer: outbound.Answer) -> dict[str, str]:
        return answer.replica(self._tool.replica_header)

    def with_credentials(self, given: Headers, request_id: str, *, keeps_own: bool = False) -> Headers:
        """With `keeps_own`, a caller that brings its own credential is not given another identity."""
        given.setdefault(REQUEST_ID, request_id)
        if "Origin" in given:  # only a WebSocket library's gets this far, and it names the address that it called
            given["Origin"] = str(self.url.origin())
        held: Headers = CIMultiDict({"Authorization": f"Basic {self._login}"} if self._login else {})
        if self._headers:
            held.update(self._headers.current())
        given.update([(name, value) for name, value in held.items() if not (keeps_own and name in given)])
        return given

    def _base_for(self, request: Request) -> URL:
        """For a caller who uses the tool's own URL: that, with only the parameters which the caller has left out."""
        url, given = self.url, URL(f"?{request.query}", encoded=True).query if self.url.raw_query_string else {}
        own = url.raw_query_string.split("&") if request.gets_credentials else ()
        added = "&".join(pair for pair in own if unquote_plus(pair.partition("=")[0]) not in given)
        path = url.raw_path.rstrip("/")
        return URL.build(scheme=url.scheme, authority=url.raw_authority, path=path, query_string=added, encoded=True)

    def _read_headers(self, path: Path) -> Headers:
        """The former values stay secret too: calls that carried them may still be under way."""
        read = values.headers_in(path)
        self._secret_headers, self._last_read = read + self._last_read, read
        self.secrets, self._secrets_by_base = Secrets(self._url_with_login, self._secret_headers), {}
        return CIMultiDict(read)


def _is_of_text(request: Request, output: Output) -> bool:
    """Whether it is a part of a text file, or the HEAD of one."""
    content_type = output.headers.get("Content-Type", "")
    is_a_file = output.headers.get("Accept-Ranges") == "bytes" if request.method == "HEAD" else output.is_part
    return is_a_file and request.method in ("GET", "HEAD") and not request.body and may_be_text(content_type)


def relinked(requested: URL, mount: links.Mount, url: str, move: links.Move) -> str:
    """A URL in the body of the answer to `requested`, as it leads through the sidecar."""
    return links.rewrite_url(url, requested, mount, move)
