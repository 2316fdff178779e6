"""Drafts from whole OpenAPI documents. Where it matters what a call meets, the engine is asked."""

import json
import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shims.contracts import engine, file, fleet
from shims.contracts.fields import Fields, Target
from shims.contracts.migration import Migration
from shims.derive.drafting import draft_of
from shims.derive.findings import Standing
from shims.derive.reading import describe

NUMBER, TEXT = {"type": "integer"}, {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}


def holding(**properties):
    return {"type": "object", "properties": properties}


def content(schema):
    return {"content": {"application/json": {"schema": schema}}}


def operation(name="", result=None, *, body=None, error=None, status=200, parameters=()):
    responses = {str(status): content(result) if result else {}} | ({"404": content(error)} if error else {})
    named = {"operationId": name} if name else {}
    return (
        named
        | {"responses": responses, "parameters": list(parameters)}
        | ({"requestBody": content(body)} if body else {})
    )


def query(name, schema=TEXT, **keys):
    return {"name": name, "in": "query", "schema": schema} | keys


def document(routes, **top):
    """A route has an operation, or only its id."""
    paths = {}
    for route, each in routes.items():
        method, path = route.split(" ", 1)
        paths.setdefault(path, {})[method.lower()] = operation(each) if isinstance(each, str) else each
    return ({} if "swagger" in top else {"openapi": "3.0.3"}) | {"info": {}, "paths": paths} | top


def derived(old, new):
    sides = (each if "paths" in each else document(each) for each in (old, new))
    draft = draft_of(*(describe(json.dumps(each).encode(), "api.json") for each in sides))
    for text in (draft.text(), confirmed(draft.text())):
        file.parse("draft", text.encode())
    return draft


def confirmed(text):
    text = re.sub(r"(?m)^# guess: .*\n((?:# .*\n)+)", lambda block: re.sub(r"(?m)^# ", "", block[1]), text)
    return re.sub(r"(?m)^( *)# (.*# guess: )", r"\1\2", text)


def routes_in(text):
    return tomllib.loads(text)["version"][1].get("route", [])


def moves_in(text):
    return {each["was"]: each["match"] for each in routes_in(text) if "was" in each}


def followed(text, call, start=0):
    """Where a call goes in the other version, and the changes that its result meets."""
    fields = Fields({}, (), Target(*call.split()))
    lineage = file.parse("draft", text.encode()).lineages.follow(fields, start)
    engine.migrate(lineage.request.step(start, 1 - start), fields, Migration())
    return " ".join(fields.target), [change.path[-1] for change in lineage.result.changes]


# The old routes and the new ones, each with its id. Then the moves that are proven, and those that are guessed.
# fmt: off
MOVES = {
    "a unique id": ({"GET /a/{id}": "getA"}, {"GET /b/{id}": "getA"}, {"GET /a/{id}": "GET /b/{id}"}, {}),
    "an id that names no resource": (
        {"DELETE /users/{id}": "delete"}, {"DELETE /orgs/{id}": "delete"},
        {}, {"DELETE /users/{id}": "DELETE /orgs/{id}"}),
    "an id that names only what stayed": (
        {"GET /users/books": "books"}, {"GET /orgs/books": "books"}, {}, {"GET /users/books": "GET /orgs/books"}),
    "a small word": ({"PUT /sign-in": "x"}, {"PUT /sign-on": "x"}, {}, {"PUT /sign-in": "PUT /sign-on"}),
    "a plural, with an id": ({"GET /entry": "x"}, {"GET /v2/entries": "x"}, {"GET /entry": "GET /v2/entries"}, {}),
    "a number that is no version": ({"GET /a/2023": "x"}, {"GET /a/2024": "x"}, {}, {"GET /a/2023": "GET /a/2024"}),
    "answers with nothing in common": (
        {"GET /a": operation("getA", holding(name=TEXT))}, {"GET /b": operation("getA", holding(sum=NUMBER))},
        {}, {"GET /a": "GET /b"}),
    "a parameter of another format": (
        {"GET /a/{id}": operation("x", parameters=[query("id", NUMBER) | {"in": "path"}])},
        {"GET /v2/a/{id}": operation("x", parameters=[query("id", TEXT | {"format": "uuid"}) | {"in": "path"}])},
        {}, {"GET /a/{id}": "GET /v2/a/{id}"}),
    "a method with a body": (
        {"PUT /a": operation("x", body=TEXT)}, {"PATCH /a": operation("x", body=TEXT)}, {}, {"PUT /a": "PATCH /a"}),
    "a read that is now a write": ({"GET /a": "x"}, {"POST /a": "x"}, {}, {"GET /a": "POST /a"}),
    "the rest of a path": ({"GET /v1/{+a}": "x"}, {"GET /v2/{a+}": "x"}, {"GET /v1/{a...}": "GET /v2/{a...}"}, {}),
    "a template that no route can say": ({"GET /v1/{a=b/*}": "x"}, {"GET /v2/{a=b/*}": "x"}, {}, {}),
    "a method": ({"PUT /a": "x"}, {"PATCH /a": "x"}, {"PUT /a": "PATCH /a"}, {}),
    "a method, with no id": ({"PUT /a": ""}, {"PATCH /a": ""}, {}, {"PUT /a": "PATCH /a"}),
    "a read is no write": ({"GET /a": ""}, {"DELETE /a": ""}, {}, {}),
    "a parameter's name alone": ({"GET /a/{id}": "x"}, {"GET /a/{key}": "y"}, {}, {}),
    "a parameter as Express writes it": ({"GET /a/:id": "a"}, {"GET /b/{id}": "a"}, {"GET /a/{id}": "GET /b/{id}"}, {}),
    "parameters that change places": (
        {"GET /{a}/{b}": "x"}, {"GET /{b}/{a}": "x"}, {"GET /{a}/{b}": "GET /{b}/{a}"}, {}),
    "an id with other parameters": ({"GET /a/{id}": "x"}, {"GET /b/{key}": "x"}, {}, {"GET /a/{key}": "GET /b/{key}"}),
    "an id that two have": ({"GET /a": "x", "GET /c": "x"}, {"GET /b": "x", "GET /c": "y"}, {}, {}),
    "an id reused beside a route that stays": (
        {"DELETE /docs/{id}": "remove"}, {"DELETE /docs/{id}": "removeOne", "POST /purge/{id}": "remove"}, {}, {}),
    "an id reused for a call with fewer parameters": ({"DELETE /docs/{id}": "x"}, {"POST /docs/delete": "x"}, {}, {}),
    "an id reused while a prefix moves": (
        {"GET /v1/a": "x"}, {"GET /v2/a": "y", "GET /v2/b": "x"}, {}, {"GET /v1/a": "GET /v2/a"}),
    "a prefix that is no version": (
        {"GET /old/a": "", "GET /old/b": ""}, {"GET /new/a": "", "GET /new/b": ""},
        {}, {"GET /old/a": "GET /new/a", "GET /old/b": "GET /new/b"}),
    "one resource gone and another new": (
        {"GET /users/{id}": "", "PUT /users/{id}": ""}, {"GET /teams/{id}": "", "PUT /teams/{id}": ""}, {}, {}),
    "a plural": ({"GET /book/{id}": ""}, {"GET /books/{id}": ""}, {}, {"GET /book/{id}": "GET /books/{id}"}),
    "a spelling": ({"GET /dagRuns": ""}, {"GET /dag_runs": ""}, {}, {"GET /dagRuns": "GET /dag_runs"}),
    "a parameter into the query": (
        {"GET /indexes/{index}/tasks": "", "GET /tasks": ""},
        {"GET /tasks": operation(parameters=[query("indexUids")])},
        {}, {"GET /indexes/{index}/tasks": "GET /tasks?indexUids={index}"}),
}
# fmt: on


@pytest.mark.parametrize(("old", "new", "proven", "guessed"), MOVES.values(), ids=MOVES)
def test_only_a_unique_id_with_the_same_parameters_proves_a_move(old, new, proven, guessed):
    text = derived(old, new).text()
    assert (moves_in(text), moves_in(confirmed(text))) == (proven, proven | guessed)


BASES = {
    "a path": {"servers": [{"url": "/v1/"}]},
    "a URL": {"servers": [{"url": "https://example.com:8443/v1"}, {"url": "/other"}]},
    "variables": {"servers": [{"url": "{scheme}://{host}/{v}", "variables": {"v": {"default": "v1"}}}]},
    "a basePath": {"swagger": "2.0", "basePath": "/v1"},
}


@pytest.mark.parametrize("top", BASES.values(), ids=BASES)
def test_a_route_includes_the_path_of_its_server(top):
    assert moves_in(derived(document({"GET /a": "x"}, **top), {"GET /v2/a": "x"}).text()) == {"GET /v1/a": "GET /v2/a"}


@pytest.mark.parametrize("urls", [("/sandbox", "/api"), ("/api/v2", "/api")])
def test_a_route_that_one_of_the_servers_still_has_stays(urls):
    old = document({"GET /a": operation("x", holding(a_b=TEXT))}, servers=[{"url": "/api"}, {"url": "/sandbox"}])
    new = document({"GET /a": operation("x", holding(aB=TEXT))}, servers=[{"url": url} for url in urls])
    assert followed(confirmed(derived(old, new).text()), "GET /api/a") == ("GET /api/a", ["a_b"])


def test_refusals_cover_the_request_changes_of_routes_whose_prefix_has_moved():
    old, new = (
        {f"GET /{version}/{name}": name for name in "abcdef"}
        | {f"POST /{version}/{name}": operation(f"add {name}", body=holding(**{key: TEXT})) for name in "ab"}
        for version, key in (("v1", "full_name"), ("v2", "fullName"))
    )
    text = derived(old, new).text().replace("# refusals =", "refusals =")
    assert fleet.unsafe_change(file.parse("draft", text.encode()).lineages) is None
    assert (list(moves_in(text)), text.count('"input.full_name"')) == (["POST /v1/a", "POST /v1/b", "/v1/{path...}"], 2)


def test_a_prefix_is_written_once_and_is_in_force_only_if_every_route_under_it_is_proven():
    old, new = ({f"GET /{version}/{name}": name for name in "abcdef"} for version in ("v1", "v2"))
    assert moves_in(derived(old, new).text()) == {"/v1/{path...}": "/v2/{path...}"}
    text = derived(old, new | {"GET /v2/f": "another"}).text()
    assert [followed(text, call)[0] for call in ("GET /v1/a", "GET /v1/f")] == ["GET /v2/a", "GET /v1/f"]


def test_a_narrower_route_is_kept_from_the_move_and_the_changes_of_a_wider_one():
    me = operation("me", holding(user_id=NUMBER))
    old = {"GET /users/{id}": operation("user", holding(user_id=NUMBER)), "GET /users/me": me}
    new = {"GET /people/{id}": operation("user", holding(userId=NUMBER)), "GET /users/me": me, "GET /people/all": "all"}
    text = derived(old, new).text()
    assert followed(text, "GET /users/7") == ("GET /people/7", ["user_id"])
    assert followed(text, "GET /users/me") == ("GET /users/me", [])
    assert followed(text, "GET /people/all", start=1) == ("GET /people/all", [])


def test_a_shared_types_change_is_written_once_and_an_errors_for_the_version():
    def release(pages, code, own):
        book, error = {"$ref": "#/components/schemas/Book"}, holding(**{code: TEXT})
        routes = {
            "GET /a": operation("", book, error=error),
            "GET /b": operation("", {"allOf": [book, holding(**{own: TEXT})]}, error=error),
        }
        return document(routes, components={"schemas": {"Book": holding(**{pages: NUMBER})}})

    text = derived(release("page_count", "error_code", "sold_at"), release("pageCount", "errorCode", "soldAt")).text()
    assert tomllib.loads(text)["version"][1] == {
        "name": "new",
        "changes": [{"rename": "error.error_code", "to": "error.errorCode"}],
        "route": [
            {"match": ["GET /a", "GET /b"], "changes": [{"rename": "result.page_count", "to": "result.pageCount"}]},
            {"match": "GET /b", "changes": [{"rename": "result.sold_at", "to": "result.soldAt"}]},
        ],
    }


def header(name):
    return query(name) | {"in": "header"}


# The operation in each version, its changes in force, and those that are guessed.
# fmt: off
CHANGES = {
    "a parameter's spelling": (
        operation(parameters=[query("dry_run")]), operation(parameters=[query("dryRun")]),
        [{"rename": "query.dry_run", "to": "query.dryRun"}], []),
    "a header's letter case": (
        operation(parameters=[header("X-Key")]), operation(parameters=[header("x-key")]), [], []),
    "a parameter's type": (operation(parameters=[query("n", NUMBER)]), operation(parameters=[query("n")]), [], []),
    "a parameter into the body": (
        operation(parameters=[query("force")]), operation(body=holding(force=TEXT)),
        [], [{"rename": "query.force", "to": "input.force"}]),
    "a list that is now repeated": (
        operation(parameters=[query("ids", TEXTS, explode=False)]), operation(parameters=[query("ids", TEXTS)]),
        [], [{"split": "query.ids", "on": ","}]),
    "a respelled list that is now repeated": (
        operation(parameters=[query("a_b", TEXTS, explode=False)]), operation(parameters=[query("aB", TEXTS)]),
        [], [{"split": "query.a_b", "on": ","}, {"rename": "query.a_b", "to": "query.aB"}]),
    "an object that is spread over the query": (
        operation(parameters=[query("page", holding(a_b=TEXT))]), operation(parameters=[query("p", holding(aB=TEXT))]),
        [{"rename": "query.a_b", "to": "query.aB"}], []),
    "a * beside a named member": (
        operation("", holding(meta=holding(a_b=TEXT)) | {"additionalProperties": holding(a_b=TEXT)}),
        operation("", holding(meta=holding(a_b=TEXT)) | {"additionalProperties": holding(aB=TEXT)}),
        [], [{"rename": "result.*.a_b", "to": "result.*.aB"}]),
    "a required parameter with a default": (
        operation(), operation(parameters=[query("v", {"type": "string", "default": "a"}, required=True)]),
        [], [{"add": "query.v", "default": "a"}]),
    "a status": (operation(), operation(status=201), [], [{"status": 200, "to": 201}]),
}
# fmt: on


@pytest.mark.parametrize(("old", "new", "proven", "guessed"), CHANGES.values(), ids=CHANGES)
def test_parameters_and_statuses_are_compared(old, new, proven, guessed):
    draft = derived({"POST /a": old}, {"POST /a": new})
    in_force = [
        [change for route in routes_in(text) for change in route["changes"]]
        for text in (draft.text(), confirmed(draft.text()))
    ]
    assert (in_force, draft.listed(Standing.UNEXPLAINED)) == ([proven, proven + guessed], [])


def giving(**properties):
    return operation("", holding(**properties))


def taking(*parameters):
    return operation("", TEXTS, parameters=parameters)


def answering(schemas):
    return {"responses": {status: content(schema) for status, schema in schemas.items()}}


OLD, NEW = holding(a_b=TEXT), holding(aB=TEXT)
DATE, TIME = TEXT | {"format": "date"}, TEXT | {"format": "date-time"}
FORM = {"requestBody": {"content": {"application/x-www-form-urlencoded": {"schema": OLD}}}}
IN_SOME = "is missing from some of the shapes"

# The operation in each version, and what is said to be unexplained. Nothing is proven.
# fmt: off
BREAKS = {
    "a format": (giving(at=DATE), giving(at=TIME), "had the format date, and has date-time"),
    "a format and a spelling": (giving(made_at=DATE), giving(madeAt=TIME), "had the format date"),
    "a format beside null": (
        giving(at={"anyOf": [DATE, {"type": "null"}]}), giving(at={"anyOf": [TIME, {"type": "null"}]}), "the format"),
    "a unit": (
        giving(t=NUMBER | {"description": "In seconds"}), giving(t=NUMBER | {"description": "In milliseconds"}),
        "was described in seconds"),
    "a limit": (taking(query("q")), taking(query("q", TEXT | {"maxLength": 9})), "now has the maxLength 9"),
    "a separator": (
        taking(query("q", TEXTS, explode=False)), taking(query("q", TEXTS, explode=False, style="pipeDelimited")),
        "was separated by ','"),
    "one branch": (operation("", {"oneOf": [OLD, OLD]}), operation("", {"oneOf": [NEW, OLD]}), IN_SOME),
    "one branch of a request": (operation(body={"oneOf": [OLD, OLD]}), operation(body={"oneOf": [NEW, OLD]}), IN_SOME),
    "one status": (answering({"200": OLD, "202": OLD}), answering({"200": NEW, "202": OLD}), IN_SOME),
    "one error": (answering({"404": OLD, "422": OLD}), answering({"404": NEW, "422": OLD}), IN_SOME),
    "a deep object": (
        taking(query("f", OLD, style="deepObject")), taking(query("f", holding(), style="deepObject")), "f[a_b]"),
    "an object in one text": (
        taking(query("f", OLD, explode=False)), taking(query("f", NEW, explode=False)), "the parameter f has changed"),
    "a media type": (FORM, {"requestBody": content(OLD)}, "no longer takes application/x-www-form-urlencoded"),
    "a credential": (operation(), operation() | {"security": [{"key": []}]}, "it now needs a key credential"),
    "a cookie": (taking(), taking(query("id", required=True) | {"in": "cookie"}), "it now needs the cookie id"),
    "an answer's header": ({"responses": {"200": {"headers": {"ETag": {}}}}}, operation(), "the header etag"),
    "a page's size": (taking(), taking(query("limit", NUMBER | {"default": 20})), "become paged"),
    "a page's number": (taking(), taking(query("page", NUMBER)), "become paged"),
    "a link to the next page": (
        giving(rows=TEXTS),
        operation("", holding(rows=TEXTS, next=TEXT | {"format": "uri"}), parameters=[query("cursor")]),
        "become paged"),
    "a sign": (giving(**{"-1": TEXTS}), giving(**{"1": TEXTS}), ""),
    "an underscore in front": (giving(_id=TEXT), giving(id=TEXT), ""),
    "other numbers": (giving(a_1_2=TEXT), giving(a_12=TEXT), ""),
    "a prefix that makes another word": (giving(re_sign=TEXT), giving(resign=TEXT), ""),
    "other words of the same letters": (giving(now_here=TEXT), giving(noWhere=TEXT), ""),
    "an object with other members": (giving(a_b=holding(c=TEXT)), giving(aB=holding(d=NUMBER)), ""),
}
# fmt: on


@pytest.mark.parametrize(("old", "new", "said"), BREAKS.values(), ids=BREAKS)
def test_what_may_break_a_caller_is_neither_proven_nor_passed_over(old, new, said):
    draft = derived({"GET /a": old}, {"GET /a": new})
    lines = draft.listed(Standing.UNEXPLAINED) + ([] if said else draft.listed(Standing.GUESS))
    assert (draft.listed(Standing.PROVEN), any(said in line for line in lines)) == ([], True)


def test_a_new_value_in_an_answer_is_noted():
    old, new = ({"GET /a": giving(state={"enum": values})} for values in (["on"], ["on", "off"]))
    assert 'note: result.state may now be "off"' in derived(old, new).text()


def test_a_side_that_is_no_document_is_named():
    sides = describe(json.dumps(document({"GET /a": ""})).encode(), "a.json"), describe(b'{"detail": 1}', "b.json")
    with pytest.raises(ValueError, match=r"b\.json reads as payloads"):
        draft_of(*sides)


def test_a_path_parameter_of_another_name_is_unexplained():
    [line] = derived({"GET /a/{id}": "x"}, {"GET /a/{email}": "x"}).listed(Standing.UNEXPLAINED)
    assert "the path parameter id is now email" in line


@pytest.mark.parametrize(("place", "count"), [("query", 0), ("header", 1)])
def test_a_credential_is_compared_by_how_it_is_sent(place, count):
    def release(name, place):
        schemes = {name: {"type": "apiKey", "in": place, "name": "key"}}
        return document({"GET /a": ""}, security=[{name: []}], components={"securitySchemes": schemes})

    assert len(derived(release("one", "query"), release("other", place)).listed(Standing.UNEXPLAINED)) == count


def test_the_parameters_of_swagger_are_those_of_openapi():
    parameters = [
        {"name": "ids", "in": "query", "type": "array", "items": TEXT},
        {"name": "body", "in": "body", "schema": holding(user_id=NUMBER)},
    ]
    old = document({"POST /a": {"parameters": parameters}}, swagger="2.0")
    new = {"POST /a": operation(body=holding(userId=NUMBER), parameters=[query("ids", TEXTS, explode=False)])}
    assert routes_in(confirmed(derived(old, new).text())) == [
        {"match": "POST /a", "changes": [{"rename": "input.user_id", "to": "input.userId"}]}
    ]


@pytest.mark.parametrize(
    ("parameter", "key", "field"), [("offset", "total", "total"), ("cursor", "next", "next_cursor")]
)
def test_a_list_that_has_become_paged_is_a_guess(parameter, key, field):
    rows = {"type": "array", "items": holding(id=NUMBER)}
    paged = operation("", holding(rows=rows, **{field: NUMBER}), parameters=[query(parameter)])
    text = derived({"GET /a": operation("", rows)}, {"GET /a": paged}).text()
    assert routes_in(text) == [{"match": "GET /a", "changes": []}]
    assert routes_in(confirmed(text)) == [
        {
            "match": "GET /a",
            "changes": [{"rename": "result", "to": "result.rows"}],
            "pages": {"items": "result.rows", key: f"result.{field}", "send": f"query.{parameter}"},
        }
    ]


@pytest.mark.parametrize("choice", ["refusals", "accepts"])
def test_the_draft_offers_the_choice_that_a_mixed_fleet_needs(choice):
    def is_safe(text):
        return fleet.unsafe_change(file.parse("draft", text.encode()).lineages) is None

    text = derived({"PUT /a": "x"}, {"PATCH /a": "x"}).text()
    assert (is_safe(text), is_safe(text.replace(f"# {choice} =", f"{choice} ="))) == (False, True)
    assert (
        choice
        not in derived({"GET /a": operation("", holding(a_b=TEXT))}, {"GET /a": operation("", holding(aB=TEXT))}).text()
    )


def test_what_cannot_be_compared_is_unexplained_with_its_place():
    new = {"GET /a": operation(parameters=[{"$ref": "#/nowhere"}]), "GET /#Action=b": ""}
    assert derived({"GET /a": ""}, new).listed(Standing.UNEXPLAINED) == [
        "api.json: at #/paths/~1a/get/parameters/0: the file has nothing at #/nowhere",
        "GET /#Action=b in api.json was left out, since no route can say that",
    ]


def test_types_that_all_hold_each_other_are_compared_as_deep_as_is_said():
    def release(name):
        links = {f"to{n}": {"$ref": f"#/components/schemas/{n}"} for n in range(40)}
        schemas = {str(n): holding(**links, **({name: TEXT} if n == 0 else {})) for n in range(40)}
        return document({"GET /a": operation("", links["to0"])}, components={"schemas": schemas})

    draft = derived(release("a_b"), release("aB"))
    assert followed(draft.text(), "GET /a") == ("GET /a", ["a_b"])
    assert any("only 2 levels were compared" in line for line in draft.listed(Standing.UNEXPLAINED))


NAMES = st.sampled_from(["a", "a_b", "aB", "value", "offset", "total", "host", "é .x"])
SCHEMAS = st.recursive(
    st.sampled_from([TEXT, NUMBER, {"enum": ["x", None]}, {"type": "string", "description": "Comma-separated."}, {}]),
    lambda inner: (
        st.builds(lambda items: {"type": "array", "items": items}, inner)
        | st.builds(lambda members: holding(**members), st.dictionaries(NAMES, inner, max_size=3))
        | st.builds(lambda branches: {"oneOf": branches}, st.lists(inner, max_size=2))
    ),
    max_leaves=4,
)
PARAMETERS = st.builds(
    lambda name, schema, place: query(name, schema) | {"in": place},
    NAMES,
    SCHEMAS,
    st.sampled_from(["query", "header"]),
)
OPERATIONS = st.builds(
    operation,
    st.sampled_from(["", "x", "y"]),
    SCHEMAS,
    body=SCHEMAS,
    error=SCHEMAS,
    status=st.sampled_from([200, 201]),
    parameters=st.lists(PARAMETERS, max_size=2),
)
ROUTES = ["GET /a", "GET /a/", "GET /a/{a}", "GET /a/{b}", "GET /a/me", "GET /v2/a/{a}", "PUT /a/{a}", "GET /b/{a}/a"]
RELEASES = st.dictionaries(st.sampled_from(ROUTES), OPERATIONS, min_size=1, max_size=4)


@settings(max_examples=100)
@given(RELEASES, RELEASES)
def test_any_draft_loads_and_a_document_has_not_changed_from_itself(old, new):
    derived(old, new)
    same = derived(old, old)
    assert (same.findings, same.sections) == ([], [])


@pytest.mark.parametrize(("old", "new"), [("user_name", "username"), ("re_sign", "reSign"), ("user_ids", "userIDs")])
def test_the_same_words_in_another_spelling_are_proven(old, new):
    draft = derived({"GET /a": giving(**{old: TEXT})}, {"GET /a": giving(**{new: TEXT})})
    assert len(draft.listed(Standing.PROVEN)) == 1


def test_the_drafted_refusals_take_no_answer_of_a_call_that_ran():
    text = derived({"POST /v1/a": "x"}, {"POST /v2/a": "x"}).text().replace("# refusals =", "refusals =")
    parsed = file.parse("draft", text.encode())
    answers = [(404, b""), (404, b'{"detail":"Not Found"}'), (404, b"no such voucher"), (405, b"")]
    refused = [answer for answer in answers if any(each.fits(*answer) for each in parsed.contract.refusals)]
    assert (refused, parsed.warnings) == ([(405, b"")], ())


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.yaml", "openapi: 3.0.3\npaths: {/a: {get: {}}}\npaths: {}", "line 3: the key paths is repeated"),
        ("a.json", '{"openapi": "3.0.3", "paths": {"/a": {"get": {}}}, "paths": {}}', "the same key twice"),
    ],
)
def test_a_repeated_key_that_would_hide_part_of_a_document_is_named(name, text, said):
    with pytest.raises(ValueError, match=said):
        describe(text.encode(), name)


@pytest.mark.parametrize("path", ["/a/:id.json", "/a/${name}", "/a/<id>"])
def test_a_path_that_looks_like_a_slip_is_drafted_so_that_it_loads(path):
    text = derived({f"GET /v1{path}": "x"}, {f"GET /v2{path}": "x"}).text()
    assert file.parse("draft", text.encode()).contract.patterns
