"""The operations of an OpenAPI 2.0, 3.0 or 3.1 document."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from shims.contracts.fields import ERROR, HEADER, INPUT, QUERY
from shims.contracts.routes import Pattern
from shims.derive.description import Description, Operation
from shims.derive.findings import Finding, note, unexplained
from shims.derive.outline import Declared
from shims.derive.schemas import SEPARATOR, Document, Type
from shims.derive.terms import Credentials, Terms
from shims.http.formats import media_type_of
from shims.json.paths import RESULT
from shims.shapes.nodes import Node, list_at, map_at
from shims.shapes.openapi import release_of

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_ROOTS = {"query": QUERY, "header": HEADER, "formData": INPUT}
_PLACES = (*_ROOTS, "path", "cookie", "body")
_IGNORED_HEADERS = ("accept", "content-type", "authorization")  # OpenAPI 3.0.3 section 4.7.12.1
_SEPARATED_BY = {"csv": ",", "ssv": " ", "tsv": "\t", "pipes": "|"}  # 2.0's `collectionFormat`
_SEPARATED_BY |= {"form": ",", "simple": ",", "spaceDelimited": " ", "pipeDelimited": "|"}  # 3's `style`
# In the order of preference. XML is left out, since its paths are not those of its schema.
_MEDIA_TYPES = (r"application/json", r".*[/+]json", r"\*/\*", r"application/x-www-form-urlencoded|multipart/form-data")
_PARAMETER = re.compile(r"\{([^{}/]*)\}|(?<=/):([A-Za-z_]\w*)(?=/|$)")  # some documents have Express's `/:id`
_REST = re.compile(r"[+*].+|[^:]+(?:[+*]|:path|:\.[+*])")  # as in `{+name}`, `{proxy+}` and `{file:path}`
_ORIGIN = re.compile(r"^(?:[^/]*//)?[^/]*")
_MAX_REFERENCES = 64  # in a row

_Parameters = dict[tuple[str, str], Node]  # by their place and name


def describe(root: Any, name: str) -> Description:
    """Raises `DocumentError`."""
    return _Reader(root, name).description()


class _Reader:
    def __init__(self, root: Node, name: str) -> None:
        self._root, self._name, self._remarks = root, name, list[Finding]()
        self._document = Document(root, name, self._remarks)
        self._is_swagger = release_of(root).startswith("2")

    def description(self) -> Description:
        if not re.match(r"2(\.0|$)|3\.[01]", release := release_of(self._root)):
            raise self._document.error(None, f"it is OpenAPI {release:.20}; allowed: 2.0, 3.0 and 3.1")
        operations, remarks = [], self._remarks
        for path, item, method, operation in self._listed():
            routes = [f"{method.upper()} {base}/{path.lstrip('/')}" for base in self._bases(item, operation)]
            try:
                keys = list(map(_pattern, routes))
            except ValueError:
                remarks.append(unexplained(f"{routes[0]} in {self._name} was left out, since no route can say that"))
            else:
                operations.append(self._operation(keys, item, operation))
        if not operations and not remarks:
            advice = f"to compare one schema, point at it, as in {self._name}#/components/schemas/Row"
            raise self._document.error(None, f"it has no operation under `paths`; {advice}")
        if bases := " or ".join(sorted(filter(None, self._bases({}, {})))):
            remarks.append(note(f"the routes include the server's path {bases}, so leave it out of the tool's URL"))
        return Description("an OpenAPI document", self._name, operations, remarks)

    def _listed(self) -> Iterator[tuple[str, Node, str, Node]]:
        paths = self._object(self._root, "paths")
        for path in (path for path in paths if not path.startswith("x-")):
            item = self._object(paths, path)
            yield from ((path, item, method, self._object(item, method)) for method in item if method in _METHODS)

    def _bases(self, item: Node, operation: Node) -> list[str]:
        """The path in `basePath`, or those in the nearest `servers`."""
        if self._is_swagger:
            return [_path_of({"url": f"/{str(self._root.get('basePath') or '').lstrip('/')}"})]
        nearest = next(filter(None, (self._list(each, "servers") for each in (operation, item, self._root))), None)
        return list(dict.fromkeys(map(_path_of, nearest or [{}])))

    def _operation(self, keys: list[Pattern], item: Node, operation: Node) -> Operation:
        responses = self._object(operation, "responses")
        successes = [status for status in responses if status.startswith("2")]
        errors = [status for status in responses if status.startswith(("4", "5"))]
        if "default" in responses:
            (errors if successes else successes).append("default")
        listed = (*self._list(item, "parameters"), *self._list(operation, "parameters"))
        parameters = {self._key_of(each): each for each in listed}  # an operation's own replace its path's
        in_path = {_place_name(name): each for (place, name), each in parameters.items() if place == "path"}
        return Operation(
            keys[0],
            self._request(parameters, operation),
            self._answer(RESULT, operation, successes),
            self._answer(ERROR, operation, errors),
            str(operation.get("operationId") or "").strip(),
            frozenset(int(status) for status in successes if re.fullmatch("2[0-9][0-9]", status)),
            path_parameters={name: self._type_of(each) for name, each in in_path.items()},
            terms=self._terms(parameters, operation, [self._object(responses, status) for status in successes]),
            other_routes=tuple(keys[1:]),
        )

    def _request(self, parameters: _Parameters, operation: Node) -> Declared:
        """Its parameters are the properties of one object for each root."""
        roots: dict[str, Any] = {root: {"type": "object", "properties": {}, "required": []} for root in _ROOTS.values()}
        body = self._content(self._object(operation, "requestBody"))
        for (place, name), parameter in parameters.items():
            if place == "body":
                body = parameter.get("schema", True)
            elif place in _ROOTS and not (place == "header" and name in _IGNORED_HEADERS):
                for key, each in self._as_sent(name, parameter).items():
                    roots[_ROOTS[place]]["properties"][key] = self._parameter_schema(each)
                    roots[_ROOTS[place]]["required"] += [key] if each.get("required") is True else []
        if body is not None or "requestBody" in operation:
            roots[INPUT] = body
        return {root: self._document.type_of(schema) for root, schema in roots.items()}

    def _as_sent(self, name: str, parameter: Node) -> dict[str, Node]:
        """An object in a query is sent as one parameter for each property: `size`, or `page[size]`."""
        own, style = self._type_of(parameter), parameter.get("style", "form")
        is_spread = style == "deepObject" or (style == "form" and parameter.get("explode", True))
        properties = {key: node for key, node in own.members.items() if isinstance(key, str)}
        if not (parameter["in"] == "query" and "schema" in parameter and is_spread and properties):
            return {name: parameter}
        required = own.required if parameter.get("required") is True else ()
        return {
            key if style == "form" else f"{name}[{key}]": {"in": "query", "schema": node, "required": key in required}
            for key, node in properties.items()
        }

    def _terms(self, parameters: _Parameters, operation: Node, answers: list[Node]) -> Terms:
        body, unopened = self._object(operation, "requestBody"), dict[str, Type]()
        needs = {"a body"} if body.get("required") is True else set()
        for (place, name), parameter in parameters.items():
            if place in ("body", "cookie") and parameter.get("required") is True:
                needs.add("a body" if place == "body" else f"the cookie {name}")
            for key, each in self._as_sent(name, parameter).items() if place in _ROOTS else ():
                if _has_parts(own := self._type_of(each)):
                    unopened[f"the parameter {key}"] = own
        takes = list(self._object(body, "content"))
        gives = [media_type for answer in answers for media_type in self._object(answer, "content")]
        if any(place in ("body", "formData") for place, _ in parameters):
            takes += list_at(operation, "consumes") or list_at(self._root, "consumes") or ["*/*"]
        if any("schema" in answer for answer in answers):
            gives += list_at(operation, "produces") or list_at(self._root, "produces") or ["*/*"]
        for role, holder in (("request", body), *(("answer", answer) for answer in answers)):
            content = self._object(holder, "content")
            for media_type in content if self._content(holder) is None else ():
                schema = self._object(content, media_type).get("schema")
                if (own := self._document.type_of(schema)).members:
                    unopened[f"its {role} in {_essence(media_type)}"] = own
        return Terms(
            frozenset(map(_essence, takes)),
            frozenset(map(_essence, gives)),
            frozenset(name.lower() for answer in answers for name in map_at(answer, "headers")),
            frozenset(needs),
            self._logins(operation),
            unopened,
        )

    def _logins(self, operation: Node) -> frozenset[Credentials]:
        """Each credential is named by how it is sent, since a scheme's own name may change freely."""
        schemes = map_at(self._root, "securityDefinitions")
        schemes = schemes or map_at(map_at(self._root, "components"), "securitySchemes")

        def named(choice: Node) -> Iterator[str]:
            for name in choice:
                scheme = self._object(schemes, name)
                if scheme.get("type") == "apiKey":
                    yield f"a key in the {scheme.get('in')} {str(scheme.get('name')).lower()}"
                elif scheme.get("type") in ("oauth2", "openIdConnect"):
                    yield "a bearer credential"
                else:
                    yield f"a {str(scheme.get('scheme') or scheme.get('type') or name).lower()} credential"
                yield from (f"the scope {scope}" for scope in list_at(choice, name))

        choices = list_at(operation if "security" in operation else self._root, "security")
        return frozenset(frozenset(named(each) if isinstance(each, dict) else ()) for each in choices or [{}])

    def _type_of(self, parameter: Node) -> Type:
        schema = parameter if self._is_swagger else parameter.get("schema") or self._content(parameter)
        return self._document.type_of(schema)

    def _key_of(self, parameter: Node) -> tuple[str, str]:
        place, name = parameter.get("in"), parameter.get("name")
        if not isinstance(place, str) or name is None:
            raise self._document.error(parameter, "a parameter needs `name` and `in`")
        if place not in _PLACES:
            raise self._document.error(parameter, f"`in` is {place!r:.40}; allowed: {', '.join(_PLACES)}")
        return place, str(name).lower() if place == "header" else str(name)

    def _parameter_schema(self, parameter: Node) -> Node:
        """As it is on the wire, where a list may be one text, and nothing has parts but a repeated parameter."""
        own = self._document.type_of(parameter if self._is_swagger else parameter.get("schema"))
        text = {"description": parameter["description"]} if "description" in parameter else {}
        if self._is_swagger:
            separator = _SEPARATED_BY.get(str(parameter.get("collectionFormat", "csv")))
        else:
            style = str(parameter.get("style", "form" if parameter["in"] == "query" else "simple"))
            is_repeated = parameter.get("explode", style == "form") and style != "simple"
            separator = None if is_repeated else _SEPARATED_BY.get(style)
        if separator and own.types - {"null"} == {"array"}:
            return text | {"type": "string", SEPARATOR: separator}
        return text | ({"type": sorted(own.types)} if _has_parts(own) else {"allOf": [own.node]})

    def _answer(self, root: str, operation: Node, statuses: list[str]) -> Declared | None:
        answers = [self._object(self._object(operation, "responses"), status) for status in statuses]
        produced = list_at(operation, "produces") or list_at(self._root, "produces") or ["*/*"]
        if self._is_swagger:
            answers = [{"content": {str(kind): each for kind in produced}} for each in answers]
        schemas = [schema for schema in map(self._content, answers) if schema is not None]
        return {root: self._document.type_of(self._document.either(schemas))} if schemas else None

    def _content(self, holder: Node) -> Any:
        """The schema of the media type that a contract is most likely to meet, or None."""
        content = self._object(holder, "content")
        for wanted in _MEDIA_TYPES:
            for media_type in content:
                if re.fullmatch(wanted, _essence(media_type)):
                    return self._object(content, media_type).get("schema")
        return None

    def _object(self, holder: Node, key: str) -> Node:
        """Empty if it is absent."""
        return {} if holder.get(key) is None else self._resolved(holder[key], holder, f"`{key:.80}`")

    def _list(self, holder: Node, key: str) -> list[Node]:
        if not isinstance(listed := holder.get(key) or [], list):
            raise self._document.error(holder, f"`{key}` must be a list")
        return list(filter(None, (self._resolved(each, holder, f"each of `{key}`") for each in listed)))

    def _resolved(self, value: Any, holder: Node, what: str) -> Node:
        for _ in range(_MAX_REFERENCES):
            if not isinstance(value, dict):
                raise self._document.error(holder, f"{what} must be an object")
            if "$ref" not in value:
                return value
            value = self._document.target(value) or {}
        raise self._document.error(holder, f"{what} refers to itself")


def _path_of(server: Node) -> str:
    """With the defaults of its variables."""
    url, variables = str(server.get("url", "")), map_at(server, "variables")
    for name in variables:
        url = url.replace(f"{{{name}}}", str(map_at(variables, name).get("default", f"{{{name}}}")))
    is_relative = not url.startswith(("/", "{")) and not re.search("[.:]", url.partition("/")[0])
    return (f"/{url}" if is_relative else _ORIGIN.sub("", url)).rstrip("/")


def _essence(media_type: object) -> str:
    return media_type_of(str(media_type))  # a key in YAML need not be text


def _has_parts(own: Type) -> bool:
    return any("object" in part.types and part.members for part in (own, *dict(own.parts()).values()))


def _place_name(parameter: str) -> str:
    return re.sub(r"^(?![^\W\d])|[^\w-]", "_", parameter.partition(":")[0].strip("+*"))


def _pattern(route: str) -> Pattern:
    """Raises `ValueError`. Some documents tell operations apart by a query or a fragment, which no call has so."""
    method, _, path = route.partition(" ")
    # Google's `{name=projects/*}` stands for several segments, and for what they spell.
    if "#" in path or "?" in path or re.search(r"\{[^}]*[=/]", path):
        raise ValueError(route)
    written, at = [], 0
    for found in _PARAMETER.finditer(path):
        name = found[1] or found[2] or ""
        if (is_rest := _REST.fullmatch(name)) and found.end() < len(path):
            raise ValueError(route)
        written += [_literal(path[at : found.start()]), f"{{{_place_name(name)}{'...' if is_rest else ''}}}"]
        at = found.end()
    return Pattern.parse(f"{method} {''.join(written)}{_literal(path[at:])}")


def _literal(text: str) -> str:
    """A contract refuses `/:id.json` and `/${id}` as slips, unless the first character is encoded."""
    return re.sub(r"/\$$", "/%24", quote(text, "/%!$&'()+,;=:@").replace("/:", "/%3A"))
