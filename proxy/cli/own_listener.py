"""Calls the sidecar that runs in this pod. It imports little, since a health check runs it every few seconds."""

import contextlib
import http.client
import json
import os

import click


def ask(method: str, path: str, seconds: float | None, key: str) -> bytes:
    """`key` is one that the sidecar's answer has, and that of another program on the port would not."""
    host, _, port = (os.environ.get("QWEN_LISTEN", "").strip() or "127.0.0.1:8080").rpartition(":")
    address = f"{'127.0.0.1' if host in ('', '0.0.0.0', '[::]') else host}:{port}"
    try:
        with contextlib.closing(http.client.HTTPConnection(address, timeout=seconds)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            body = response.read()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise click.ClickException(f"no sidecar answers on {address} (QWEN_LISTEN): {error}") from None
    if response.status != 200:
        raise click.ClickException(f"{address}{path} answered HTTP {response.status}")
    with contextlib.suppress(ValueError):
        if isinstance(answer := json.loads(body), dict) and key in answer:
            return body
    raise click.ClickException(f"the program on {address} is no sidecar; set QWEN_LISTEN to the sidecar's address")
