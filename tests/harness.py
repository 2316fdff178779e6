"""Real sockets and processes for tests: a scripted upstream, and a sidecar that runs as users run it."""

import contextlib
import copy
import http.client
import json
import os
import queue
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler

import psutil
from prometheus_client.parser import text_string_to_metric_families

SIDECAR = [sys.executable, "-m", "proxy"]

_OF_A_POD = ("QWEN_", "OTEL_", "KUBERNETES_")  # the tests may themselves run in one


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=20):
    """Waits for something that another process does, and returns the condition's value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def environment(settings):
    inherited = (name for name in os.environ if not name.startswith(_OF_A_POD) and not name.lower().endswith("_proxy"))
    return {name: os.environ[name] for name in inherited} | settings


def run_command(*arguments, stdin=b"", **settings):
    """Runs `qwen-sidecar ARGUMENTS` to its end."""
    command = [*SIDECAR, *map(str, arguments)]
    return subprocess.run(command, input=stdin, env=environment(settings), capture_output=True, timeout=100)


@dataclass
class Answer:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def failure(self):
        """The status and the reason of an error from either hop."""
        return self.status, self.json.get("result", self.json)["error"]["code"]


def call(address, method, path, body=None, headers=None):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


class Request(BaseHTTPRequestHandler):
    """What an upstream received (`command`, `path`, `headers`, `body`), and the means to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        if self.server.before_body:
            return self.server.before_body(self)
        self.body = self._read_body()
        if self.path == "/health" and self.server.health:  # the sidecar's readiness check is no part of a script
            return self.reply(b"", status=self.server.health)
        self.server.requests.append(copy.copy(self))  # one handler serves a whole connection
        return self.server.script(self)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_CONNECT = do_LIST = serve

    def _read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def begin(self, status=200, headers=None):
        self.send_response_only(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body, status=200, content_type="application/json", headers=None):
        self.begin(status, {"Content-Type": content_type, "Content-Length": len(body)} | (headers or {}))
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces, content_type="text/event-stream", headers=None):
        """Sends each piece as a chunk. `pieces` may be a generator that waits on events."""
        self.begin(200, {"Content-Type": content_type, "Transfer-Encoding": "chunked"} | (headers or {}))
        for piece in filter(None, pieces):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def hang_up(self):
        self.close_connection = True

    def wait_for_hang_up(self):
        """Returns when the sidecar closes this connection."""
        with contextlib.suppress(ConnectionError):
            self.rfile.read()
        self.hang_up()

    def log_message(self, *_):
        pass


class Upstream(socketserver.ThreadingTCPServer):
    """Runs `script(request)` for each request, and keeps the requests. `health` is the status of GET /health."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Request)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port = self.server_address[1]
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        self.requests, self.health = [], 200
        self.before_body = None  # a script that answers as soon as a request's head has come
        self.answer(b"")
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, body, **options):
        self.script = lambda request: request.reply(body, **options)

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Sidecar:
    """`qwen-sidecar serve` on free ports. Give `QWEN_MODEL_LISTEN` or `QWEN_METRICS_LISTEN` as 127.0.0.1:0."""

    def __init__(self, launcher=(), command=SIDECAR, **settings):
        self.logs, started = [], queue.Queue()
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # a killed fork server leaves a socket
        defaults = {"QWEN_LISTEN": "127.0.0.1:0", "TMPDIR": self._folder.name}
        self.process = subprocess.Popen(
            [*launcher, *command, "serve"],
            env=environment(defaults | {name: str(value) for name, value in settings.items()}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._reader = threading.Thread(target=self._read_logs, args=(started,), daemon=True)
        self._reader.start()
        self.listeners = started.get(timeout=60)  # "local", "metrics" and "model", each as HOST:PORT
        assert self.listeners, f"the sidecar did not start: {self.logs}"
        self.address = self.listeners["local"]
        self.url = f"http://{self.address}"

    def _read_logs(self, started):
        for line in self.process.stdout:
            self.logs.append(json.loads(line) if line.startswith(b"{") else {"event": "not_json", "line": line})
            if self.logs[-1]["event"] == "listening":
                started.put(self.logs[-1]["listeners"])
        started.put(None)

    def get(self, path, headers=None):
        return call(self.address, "GET", path, None, headers)

    def post(self, path, body=b"{}", headers=None):
        return call(self.address, "POST", path, body, headers)

    def metric(self, name, **labels):
        """The sum of the samples of `name` that have `labels`."""
        lines = self.get("/metrics").body.decode().split("\n")
        # The parser is slow, and a sidecar with many tools has thousands of lines.
        families = text_string_to_metric_families("\n".join(line for line in lines if line.startswith(name)))
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())

    def workers(self):
        """Its worker processes, which are the children of its fork server."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                found += child.children() if "forkserver" in " ".join(child.cmdline()) else []
        return found

    @contextlib.contextmanager
    def connection(self):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            yield connection

    def logged(self, **fields):
        """Waits for log lines that have `fields`."""
        return eventually(lambda: [line for line in self.logs if fields.items() <= line.items()])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._reader.join(5)
        self.process.stdout.close()
        self._folder.cleanup()
        wrong = [line for line in self.logs if line["event"] in ("not_json", "internal_error")]
        assert not wrong, wrong
