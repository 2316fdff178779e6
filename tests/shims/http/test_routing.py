"""What is remembered of one call must be right for every other call that shares it."""

import itertools

import pytest

from shims.faults import ToolResponseError
from shims.http import requests
from shims.http.routing import Router
from tests.contracts import reader_of, route, source_of, versions

MOVES = {
    "ids that change places": [route("/b/{y}/{x}", "/a/{x}/{y}")],
    "a word beside an id": [route("/b/all", "/a/all"), route("/c/{x}", "/a/{x}")],
    "the rest as one segment": [route("/b/{x}", "/a/{x...}")],
    "a segment as the rest": [route("/b/{x...}", "/a/{x}")],
    "text beside a place": [route("/b/{x}.json", "/a/{x}"), route("/b/all.json", None, 'remove = "result.a"')],
    "an id into the query": [route("/b?x={x}", "/a/{x}"), route("/c/{x}/{y}", "/a/{x}/{y}")],
    "a route that the query picks": [route("/b/{x}", "/a/{x}?q=1")],
    "a word like a stand-in": [route("/b/~0~/{x}", "/a/{x}")],
    "another method": [route("PUT /b/{x}", "POST /a/{x}")],
}
SEGMENTS = ["7", "all", "%61ll", "a.b", "~0~", "{0}", "x%2Fy", ""]
PATHS = [
    "/" + "/".join([first, *rest])
    for first in "abc"
    for length in range(3)
    for rest in itertools.product(SEGMENTS, repeat=length)
]


def planned_afresh(source, reader, method, path, query):
    lineage = requests.lineage_of(source, reader, method, path, query)
    try:
        return lineage, requests.plan(requests.Request(method, path, query), source, reader, lineage.steps)
    except ToolResponseError:
        return lineage, None


@pytest.mark.parametrize("routes", MOVES.values(), ids=MOVES)
def test_a_remembered_course_is_the_one_that_planning_gives(routes):
    source = source_of(versions("", "".join(routes), head="refusals = [405]"))
    router = Router(source)
    for version, path, query in itertools.product((1, 2), PATHS, ("", "q=1")):
        course = router.course(reader_of(version), "POST", path, query)
        lineage, sending = planned_afresh(source, reader_of(version), "POST", path, query)
        assert course.lineage is lineage, path
        assert course.sending in (None, sending), path


def test_calls_that_differ_in_their_ids_are_planned_once(monkeypatch):
    router = Router(source_of(versions("", route("/b/{y}/{x}", "/a/{x}/{y}"), head="refusals = [405]")))
    router.course(reader_of(1), "GET", "/a/1/2", "")
    monkeypatch.delattr(requests, "plan")
    forms = router.course(reader_of(1), "GET", "/a/ann/bo", "q=1").sending.forms
    assert [(form.path, form.query) for form, _ in forms] == [("/a/ann/bo", "q=1"), ("/b/bo/ann", "q=1")]
