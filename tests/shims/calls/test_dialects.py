"""The guarantees that every dialect gives."""

import json
import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shims.calls.dialects import DIALECTS
from tests.replies import judge, judge_every_way
from tests.replies.markup import WRITERS, kimi

LIST, NOW = ["shell", {"command": "ls", "timeout": 5}], ["now", {}]
every_dialect = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def tags_of(write):
    return re.findall("<[^<>]*>", write([LIST]))


def writing(content):
    return ["write", {"path": "a.md", "content": content}]


def test_every_dialect_has_a_writer():
    samples = [write([LIST]) for write in WRITERS.values()]
    for dialect in DIALECTS:
        assert any(all(tag in sample for tag in (dialect.call, *dialect.closers)) for sample in samples)


@every_dialect
def test_parallel_calls_keep_their_order_and_the_text_around_them(write):
    seen = judge_every_way({"content": f"Before.\n{write([LIST, NOW, LIST])} After."})
    assert seen.parsed_calls == [LIST, NOW, LIST]
    assert (seen.content.split(), seen.finish) == (["Before.", "After."], "tool_calls")
    assert (seen.faults, len(set(seen.ids))) == ({"markup_in_content"}, 3)


@every_dialect
@pytest.mark.parametrize("value", ["", "\n", "\n\n a \r\n", "007", "true", '"q"', "&lt; \\n", "é😀\udce9\0", "```\n<"])
def test_strings_are_exact(write, value):
    assert judge_every_way({"content": write([writing(value)])}).parsed_calls == [writing(value)]


@every_dialect
def test_other_values_have_their_types_and_digits(write):
    arguments = {"query": "1", "limit": 10**30, "tags": ["a"], "price": {"low": 0.125}, "note": None}
    seen = judge_every_way({"content": write([["search", arguments]]).replace("0.125", "0.1250")})
    assert (seen.parsed_calls, seen.faults) == ([["search", arguments]], {"markup_in_content"})
    assert "0.1250" in seen.calls[0][1]


@every_dialect
def test_a_tag_in_the_middle_of_a_value_is_text(write):
    for tag in tags_of(write):
        call = writing(f"one {tag} two")
        assert judge_every_way({"content": write([call])}, sizes=[3]).parsed_calls == [call]


@every_dialect
@pytest.mark.parametrize("finish", ["stop", "length"])
def test_a_call_inside_a_value_is_never_made(write, finish):
    call = writing(f"Like this:\n{write([LIST])}\n{write([NOW])}\nThe end.")
    text = write([call])
    for end in range(len(text) + 1):
        assert judge({"content": text[:end], "finish": finish}).parsed_calls in ([], [call])
    seen = judge_every_way({"content": text, "finish": finish})
    assert seen.parsed_calls == [call] or (seen.content, seen.faults) == (text, {"invalid_markup"})


@every_dialect
@pytest.mark.parametrize("finish", ["stop", "length"])
def test_no_prefix_yields_a_call_that_the_full_reply_lacks(write, finish):
    calls = [["shell", {"command": "rm -rf /tmp/a", "timeout": 120}], writing("x}\ny"), NOW]
    text = write(calls)
    for end in range(len(tags_of(write)[0]), len(text) + 1):
        seen = judge({"content": text[:end], "finish": finish}, cut_call="reject")
        made = [call for call in seen.parsed_calls if "_error" not in call[1]]
        assert made == calls[: len(made)]
        assert made == seen.parsed_calls or "truncated_call" in seen.faults
        if finish == "length":
            assert (seen.content, seen.finish) == ("", "length"), "markup does not leak"
    assert made == calls


@every_dialect
@pytest.mark.parametrize(
    "quote",
    [
        lambda text: f"````xml\n{text}\n````\nDone.",
        lambda text: f"1. So:\n   ~~~\n{text}",
        lambda text: f"Write `` {text.replace(chr(10), '')} `` there.",
        lambda text: "So:\n\n" + textwrap.indent(text, "    "),
        lambda text: textwrap.indent(text, "> "),
    ],
    ids=["fence", "open-fence", "inline", "indented", "block-quote"],
)
def test_quoted_examples_are_left_alone(write, quote):
    seen = judge_every_way({"content": quote(write([LIST]))})
    assert (seen.verdict, seen.untouched) == ("valid", True)


@every_dialect
def test_a_call_between_quoted_examples_is_made(write):
    example = f"````\n{write([NOW])}\n````\n"
    seen = judge_every_way({"content": f"{example}{write([LIST])}\n{example}"})
    assert (seen.parsed_calls, seen.content) == ([LIST], f"{example}\n{example}")


@every_dialect
def test_calls_that_end_the_reasoning_are_made(write):
    thought = f"Maybe\n{write([NOW])}\nor rather\n"
    seen = judge_every_way({"reasoning": f"{thought}{write([LIST, NOW])}\n"})
    assert (seen.reasoning, seen.parsed_calls, seen.faults) == (thought, [LIST, NOW], {"call_in_reasoning"})


@every_dialect
@settings(max_examples=30)
@given(data=st.data())
def test_any_value_is_read_back_exactly_or_refused(write, data):
    # A tag that opens another parameter is left out: after a closing tag, nothing tells it from a real one.
    tags = [tag for tag in tags_of(write) if "timeout" not in tag]
    text = st.lists(st.sampled_from([*tags, "\n", " ", '"', "}", "`", "\\", "x"]) | st.text(max_size=2), max_size=7)
    call = ["shell", {"command": "".join(data.draw(text))}]
    seen = judge_every_way({"content": write([call])}, sizes=[data.draw(st.integers(1, 30))])
    assert seen.parsed_calls == [call] or (not seen.calls and seen.verdict == "invalid")


def test_kimi_headers_are_the_ids():
    assert judge({"content": kimi([LIST, NOW])}).ids == ["functions.shell:0", "functions.now:1"]


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.startswith(("glm", "qwen-json"))])
def test_a_call_without_its_wrapper_must_name_an_offered_tool(name):
    def unwrapped(call):
        return {"content": WRITERS[name]([call]).partition(">")[2].lstrip()}

    seen = judge_every_way(unwrapped(LIST))
    assert (seen.parsed_calls, seen.content) == ([LIST], "")
    assert judge_every_way(unwrapped(["browse", {"url": "x"}])).untouched


@every_dialect
def test_a_wrapped_call_to_an_unknown_tool_is_made_and_reported(write):
    seen = judge_every_way({"content": write([["browse", {"url": "x"}]])})
    assert [[name, json.loads(arguments)] for name, arguments in seen.calls] == [["browse", {"url": "x"}]]
    assert seen.faults == {"markup_in_content", "unknown_tool"}
