"""Makes the places that an answer names lead back through the sidecar: `Location`, `Link` and cookies.

For a tool at http://shop/api?key=1, served as /tools/shop:

    Location: /api/rows/7?key=1        becomes  /tools/shop/rows/7
    Location: /login                   becomes  http://shop/login
    Set-Cookie: a=b; Path=/api/admin   becomes  a=b; Path=/tools/shop/admin

A caller with `http_proxy` set uses the tool's own URLs. For it only a moved route changes, and secrets are taken out.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import unquote_plus

from aiohttp import hdrs
from multidict import CIMultiDict
from yarl import URL

# Maps a target below the tool's URL, such as /rows?page=2, to the one that the caller knows.
Move = Callable[[str], str]

_LINK = re.compile(r'"(?:[^"\\]|\\.)*"|<([^<>]*)>')  # a target, outside quoted parameters: RFC 8288 section 3
# A cookie with either prefix must be `Secure`, which the caller's plain HTTP is not. The first must also have Path=/,
# and would then go to every tool. So the caller gets it under another name.
_WHOLE_HOST, _SECURE, _STAND_IN = "__Host-", "__Secure-", "qwen"
_RENAMED = re.compile(f"(^|; *){_STAND_IN}(?={_WHOLE_HOST}|{_SECURE})")
_COOKIE_PATH = re.compile(r"(;\s*path\s*=\s*)(/[^;\s]*)", re.IGNORECASE)
_ORIGIN = re.compile(r"(?:[A-Za-z][A-Za-z0-9+.-]*:)?//[^/?#]*|")


@dataclass(frozen=True, slots=True)
class Mount:
    """An upstream's place in the sidecar, as one caller sees it."""

    base: URL  # the upstream's own URL
    route: str  # the path that stands for it, such as /tools/shop
    host: str = ""  # by which the caller reached the sidecar. Without it, links are given as paths
    mask: Callable[[str], str] = str  # hides secrets in a link
    own_path: str | None = None  # that the caller asked for, if it uses the upstream's own URLs and not `route`


def has_any(headers: CIMultiDict[str]) -> bool:
    return (
        hdrs.LOCATION in headers
        or hdrs.SET_COOKIE in headers
        or hdrs.LINK in headers
        or hdrs.CONTENT_LOCATION in headers
    )


def rewrite(
    headers: CIMultiDict[str], requested: URL, mount: Mount, move: Move | None = None, called: str = ""
) -> None:
    """Edits the headers of the answer to `requested`. A value that needs no change keeps its bytes.

    With `move`, `called` is the path below the upstream's URL as the caller wrote it.
    """
    if hdrs.LOCATION in headers:
        _edit(headers, hdrs.LOCATION, lambda value: _location(value, requested, mount, move))
    if hdrs.CONTENT_LOCATION in headers:
        _edit(headers, hdrs.CONTENT_LOCATION, lambda value: _location(value, requested, mount, move))
    if hdrs.LINK in headers:
        _edit(headers, hdrs.LINK, lambda value: _links(value, requested, mount, move))
    if hdrs.SET_COOKIE in headers and move:
        _edit(headers, hdrs.SET_COOKIE, lambda value: _with_moved_path(value, requested, mount, move, called))
    if hdrs.SET_COOKIE in headers and mount.own_path is None:
        _edit(headers, hdrs.SET_COOKIE, lambda value: _cookie(value, mount))


def restore(headers: CIMultiDict[str], mount: Mount) -> None:
    """The reverse, for a request: WebDAV's `Destination`, and the cookies that `rewrite` renamed."""
    if "Destination" in headers:
        _edit(headers, "Destination", lambda value: _destination(value, mount))
    if hdrs.COOKIE in headers:
        _edit(headers, hdrs.COOKIE, lambda value: _RENAMED.sub(r"\1", value))


def _destination(url: str, mount: Mount) -> str:
    origin = _origin_of(url)
    path = url.removeprefix(origin)
    if origin not in ("", f"http://{mount.host}") or not f"{path}/".startswith(f"{mount.route}/"):
        return url
    return (origin and str(mount.base.origin())) + mount.base.raw_path.rstrip("/") + path.removeprefix(mount.route)


def rewrite_url(reference: str, requested: URL, mount: Mount, move: Move | None = None) -> str:
    """One URL. A place below the upstream's URL is given below the route, and any other in full.

    A full URL stays full. None keeps the query of the upstream's URL, which is added again when the caller follows it.
    """
    try:
        given = URL(reference, encoded=True)
        target = requested.join(given)
        below = _below(target, mount.base)
    except ValueError:
        return _masked(reference, mount)
    if mount.own_path is not None:
        return _masked(without_own_query(_moved(reference, target, below, mount, move), mount.base), mount)
    if below is None:
        return _masked(without_own_query(reference if given.scheme else str(target), mount.base), mount)
    below = without_own_query(f"{below}?{target.raw_query_string}".removesuffix("?"), mount.base)
    path = mount.route + (move(below) if move else below)
    if not path.startswith("/"):
        path = f"/{path}"
    elif path.startswith("//"):  # that would be read as a host
        path = f"/.{path}"
    origin = f"http://{mount.host}" if mount.host and given.absolute else ""
    return origin + mount.mask(f"{path}#{target.raw_fragment}" if target.raw_fragment else path)


def _moved(reference: str, target: URL, below: str | None, mount: Mount, move: Move | None) -> str:
    """For a caller that uses the upstream's own URLs. `reference` keeps its bytes if it leads to the right place."""
    if move is None:
        return reference
    path = target.raw_path_qs
    if below is not None:
        path = mount.base.raw_path.rstrip("/") + move(f"{below}?{target.raw_query_string}".removesuffix("?")) or "/"
    as_called = URL(f"http://caller{mount.own_path}", encoded=True)
    if as_called.join(URL(reference, encoded=True)).raw_path_qs == path:
        return reference
    return _origin_of(reference) + path + (target.raw_fragment and f"#{target.raw_fragment}")


def _edit(headers: CIMultiDict[str], name: str, edit: Callable[[str], str]) -> None:
    values = headers.getall(name)
    if (edited := [edit(value) for value in values]) != values:
        del headers[name]
        headers.extend((name, value) for value in edited)


def _below(url: URL, base: URL) -> str | None:
    """The rest of its path, if it is at or below `base`."""
    prefix = base.raw_path.rstrip("/")
    is_same_origin = (url.scheme, (url.host or "").lower(), url.port) == (base.scheme, base.host, base.port)
    return url.raw_path.removeprefix(prefix) if is_same_origin and f"{url.raw_path}/".startswith(f"{prefix}/") else None


def without_own_query(url: str, base: URL) -> str:
    if not base.raw_query_string:
        return url
    start, hash_sign, fragment = url.partition("#")
    path, _, query = start.partition("?")
    own = {unquote_plus(pair).removesuffix("=") for pair in base.raw_query_string.split("&")}
    kept = "&".join(pair for pair in query.split("&") if unquote_plus(pair).removesuffix("=") not in own)
    return url if kept == query else path + (kept and f"?{kept}") + hash_sign + fragment


def _masked(url: str, mount: Mount) -> str:
    origin = _origin_of(url)
    return origin + mount.mask(url.removeprefix(origin))


def _origin_of(url: str) -> str:
    """As it is written, which may be not at all."""
    return origin[0] if (origin := _ORIGIN.match(url)) else ""


def _location(reference: str, requested: URL, mount: Mount, move: Move | None) -> str:
    """Clients resolve this one, so a path will do. A relative one, such as `7`, may already lead to the right place."""
    rewritten = rewrite_url(reference, requested, mount if move else replace(mount, host=""), move)
    below = _below(requested, mount.base)
    # At the top, the caller may have written /tools/shop or /tools/shop/, and `7` means something else from each.
    if move or mount.own_path is not None or below in (None, "", "/") or reference.startswith("/") or ":" in reference:
        return rewritten
    as_called = URL(f"http://sidecar{mount.route}{below}", encoded=True)
    return reference if as_called.join(URL(reference, encoded=True)).raw_path_qs == rewritten else rewritten


def _links(value: str, requested: URL, mount: Mount, move: Move | None) -> str:
    """Clients follow these targets as they are, so each is given in full."""

    def rewritten(link: re.Match[str]) -> str:
        if link[1] is None:
            return mount.mask(link[0])
        target = rewrite_url(link[1], requested, mount, move)
        return f"<http://{mount.host}{target}>" if mount.host and target.startswith("/") else f"<{target}>"

    return _LINK.sub(rewritten, value)


def _cookie(value: str, mount: Mount) -> str:
    """The client is to send it to the sidecar wherever it would have sent it to the upstream: RFC 6265 section 5."""
    pair, *attributes = value.split(";")
    is_renamed = pair.startswith(_WHOLE_HOST) or (pair.startswith(_SECURE) and mount.base.scheme == "https")
    kept = [_STAND_IN + pair if is_renamed and mount.route else pair]
    for attribute in attributes:
        name, _, given = attribute.partition("=")
        key, given = name.strip().lower(), given.strip()
        is_own_domain = key == "domain" and f".{mount.base.raw_host}".endswith(f".{given.lower().lstrip('.')}")
        # The caller reaches an HTTPS tool by plain HTTP. A client refuses a name with such a prefix without `Secure`.
        is_needless = (
            key == "secure" and mount.base.scheme == "https" and not kept[0].startswith((_SECURE, _WHOLE_HOST))
        )
        if key == "path" and given.startswith("/") and (path := _cookie_path(given, mount)) != given:
            kept.append(f"{name}={path}")
        elif not (is_own_domain or is_needless):
            kept.append(attribute)
    return ";".join(kept)


def _with_moved_path(cookie: str, requested: URL, mount: Mount, move: Move, called: str) -> str:
    """Its Path moves if all below it does. If the caller's own route would still be outside, it covers the upstream."""
    prefix = mount.base.raw_path.rstrip("/")

    def moved(found: re.Match[str]) -> str:
        given = found[2].rstrip("/")
        if not given.startswith(f"{prefix}/"):
            return found[0]
        inside = move(f"{given.removeprefix(prefix)}/~/~")  # what no route spells out
        path = prefix + inside.removesuffix("/~/~") if inside.endswith("/~/~") else given
        if f"{requested.raw_path}/".startswith(f"{given}/") and not f"{prefix}{called}/".startswith(f"{path}/"):
            path = prefix
        return found[0] if path == given else found[1] + (path or "/")

    return _COOKIE_PATH.sub(moved, cookie)


def _cookie_path(path: str, mount: Mount) -> str:
    prefix = mount.base.raw_path.rstrip("/")
    if f"{prefix}/".startswith(f"{path.rstrip('/')}/"):  # at or above the upstream's own
        return mount.route or "/"
    return mount.route + path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path
