"""The guarantees that every dialect gives."""

import json
import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shims.calls.dialects import DIALECTS, OPENERS
from tests.shims.apis.replies import FORMS, judge, judge_every_way
from tests.shims.apis.replies.markup import WRITERS, kimi, minimax_m3, qwen_tagged

LIST, NOW = ["shell", {"command": "ls", "timeout": 5}], ["now", {}]
every_dialect = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


MARK = "]<]minimax[>["
# Kimi K3's tags, Mistral's, and the usual ones.
TAG = re.compile(r"<\|(?:open|close)\|>.*?<\|sep\|>|\[[A-Z_]+]|(?:]<]minimax\[>\[)?<[^<>]*>")


def tags_of(write):
    return TAG.findall(write([LIST]))


def cuts(text, start=0):
    """Every length from `start` on, but only a sample of those deep inside a tag."""
    deep = {at for tag in TAG.finditer(text) for at in range(tag.start() + 3, tag.end() - 2)}
    return [at for at in range(start, len(text) + 1) if at not in deep or at % 7 == 0]


def offering(schema):
    return {"tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": schema}}}}]}


def writing(content):
    return ["write", {"path": "a.md", "content": content}]


def test_every_dialect_has_a_writer():
    samples = [write([LIST]) for write in WRITERS.values()]
    for dialect in DIALECTS:
        assert any(all(tag in sample for tag in (dialect.call, *dialect.closers)) for sample in samples)


@every_dialect
def test_parallel_calls_keep_their_order_and_the_text_before_them(write):
    seen = judge_every_way({"content": f"Before.\n{write([LIST, NOW, LIST])}\n"})
    assert seen.parsed_calls == [LIST, NOW, LIST]
    assert (seen.content.split(), seen.finish) == (["Before."], "tool_calls")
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
    for tag in set(tags_of(write)) - {'<|"|>'}:  # Gemma's is the end of a string wherever it stands
        call = writing(f"one {tag.removeprefix(MARK)} two")
        assert judge_every_way({"content": write([call])}, sizes=[3]).parsed_calls == [call]


@every_dialect
@pytest.mark.parametrize("finish", ["stop", "length"])
def test_a_call_inside_a_value_is_never_made(write, finish):
    call = writing(f"Like this:\n{write([LIST])}\n{write([NOW])}\nThe end.")
    text = write([call])
    for end in cuts(text):
        assert judge({"content": text[:end], "finish": finish}).parsed_calls in ([], [call])
    seen = judge_every_way({"content": text, "finish": finish})
    assert seen.parsed_calls == [call] or (seen.content, seen.faults) == (text, {"invalid_markup"})


@every_dialect
@pytest.mark.parametrize("finish", ["stop", "length"])
def test_no_prefix_yields_a_call_that_the_full_reply_lacks(write, finish):
    calls = [["shell", {"command": "rm -rf /tmp/a", "timeout": 120}], writing("x}\ny"), NOW]
    text = write(calls)
    for end in cuts(text, start=OPENERS.match(text).end()):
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
def test_a_call_after_a_quoted_example_is_made(write):
    example = f"````\n{write([NOW])}\n````\n"
    seen = judge_every_way({"content": f"{example}{write([LIST])}"})
    assert (seen.parsed_calls, seen.content) == ([LIST], example)


@every_dialect
@pytest.mark.parametrize("after", [".", ", which I will not run.", "\n```\nls\n```", " or {}"])
def test_markup_with_prose_after_it_makes_no_call_and_is_not_asked_again(write, after):
    case = {"content": f"The page says {write([LIST])}{after.replace('{}', write([NOW]))}"}
    seen = judge_every_way(case, retries=1)
    assert (seen.calls, seen.faults, seen.untouched) == ([], {"invalid_markup"}, True)


@every_dialect
@pytest.mark.parametrize("token", ["<|im_end|>", "\n</s>", "<｜end▁of▁sentence｜>", "<|tool_response>"])
def test_a_token_that_ends_the_turn_is_no_prose(write, token):
    assert judge_every_way({"content": write([LIST]) + token}).parsed_calls == [LIST]


@every_dialect
def test_calls_that_end_the_reasoning_are_made(write):
    thought = f"Maybe\n{write([NOW])}\nor rather\n"
    seen = judge_every_way({"reasoning": f"{thought}{write([LIST, NOW])}\n"})
    assert (seen.reasoning, seen.parsed_calls, seen.faults) == (thought, [LIST, NOW], {"call_in_reasoning"})


@every_dialect
@settings(max_examples=20)
@given(data=st.data())
def test_any_value_is_read_back_exactly_or_refused(write, data):
    # A tag that opens another parameter is left out: after a closing tag, nothing tells it from a real one.
    tags = [tag for tag in tags_of(write) if "timeout" not in tag]
    text = st.lists(st.sampled_from([*tags, "\n", " ", '"', "}", "`", "\\", "x"]) | st.text(max_size=2), max_size=7)
    call = ["shell", {"command": "".join(data.draw(text))}]
    seen = judge_every_way({"content": write([call])}, sizes=[data.draw(st.integers(1, 30))])
    assert seen.parsed_calls == [call] or (not seen.calls and seen.verdict == "invalid")


@pytest.mark.parametrize("name", ["mistral-v7", "mistral-v11", "mistral-v13"])
def test_mistral_ids_are_nine_letters_and_digits_even_for_a_rejected_call(name):
    seen = judge({"content": WRITERS[name]([NOW, NOW, LIST])[:-9], "finish": "length"}, cut_call="reject")
    assert [bool(re.fullmatch("[a-zA-Z0-9]{9}", id)) for id in set(seen.ids)] == [True] * 3


def test_kimi_headers_are_the_ids():
    assert judge({"content": kimi([LIST, NOW])}).ids == ["functions.shell:0", "functions.now:1"]


@pytest.mark.parametrize(
    "name", [name for name in WRITERS if name.startswith(("qwen-tagged", "minimax", "deepseek", "kimi"))]
)
def test_a_call_without_its_wrapper_must_name_an_offered_tool(name):
    def unwrapped(call):
        return {"content": TAG.sub("", WRITERS[name]([call]), count=1).lstrip()}

    seen = judge_every_way(unwrapped(LIST))
    assert (seen.parsed_calls, seen.content) == ([LIST], "")
    assert judge_every_way(unwrapped(["browse", {"url": "x"}])).untouched


@every_dialect
def test_a_wrapped_call_to_an_unknown_tool_is_made_and_reported(write):
    seen = judge_every_way({"content": write([["browse", {"url": "x"}]])})
    assert [[name, json.loads(arguments)] for name, arguments in seen.calls] == [["browse", {"url": "x"}]]
    assert seen.faults == {"markup_in_content", "unknown_tool"}


@every_dialect
@pytest.mark.parametrize("api", ["responses", "messages"])
def test_any_dialect_works_in_any_api(write, api):
    seen = judge_every_way({"content": f"See [1].\n{write([LIST, NOW])}"}, FORMS[api], [1, 5])
    assert (seen.parsed_calls, seen.content.strip()) == ([LIST, NOW], "See [1].")


def either(*types):
    return {"anyOf": [{"type": each} for each in types]}


@pytest.mark.parametrize("write", [qwen_tagged, minimax_m3])
@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (either("string", "array"), '["a.py"]', ["a.py"]),
        (either("string", "array"), "[a-z].py", "[a-z].py"),
        (either("string", "array"), '{"a": 1}', '{"a": 1}'),
        (either("string", "object"), '{"a": 1}', {"a": 1}),
        (either("string", "integer"), "5", 5),
        (either("string", "integer"), "007", "007"),
        (either("string", "integer"), "1.10", "1.10"),
        (either("string", "integer"), '"5"', '"5"'),
        (either("string", "boolean"), "True", True),
        (either("string", "null"), "None", None),
        ({"enum": ["None", "Some", None]}, "None", "None"),
        ({"enum": ["1", 2]}, "1", "1"),
        ({"type": "int"}, "5", 5),
        ({"type": "str"}, "5", "5"),
        ({}, "5", "5"),
    ],
)
def test_a_raw_value_gets_the_type_that_the_servers_give_it(write, schema, text, value):
    seen = judge({"content": write([["f", {"a": text}]]), "request": offering(schema)})
    assert seen.parsed_calls == [["f", {"a": value}]]


@pytest.mark.parametrize("name", ["qwen-tagged", "glm-4.7", "minimax-m2", "minimax-m3", "deepseek-v4", "kimi-k3"])
def test_a_value_that_is_closed_twice_makes_no_call(name):
    text = WRITERS[name]([["shell", {"command": "pwd"}]])
    closer = TAG.search(text, text.index("pwd"))[0]
    seen = judge_every_way({"content": text.replace(closer, f"{closer}\n{closer}")})
    assert (seen.faults, seen.untouched) == ({"invalid_markup"}, True)


def test_a_value_may_end_in_a_closing_tag_that_it_opens_too():
    call = writing('<parameter name="a">1</parameter>')
    assert judge_every_way({"content": qwen_tagged([call])}).parsed_calls == [call]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "array", "items": {"properties": {"n": {"type": "integer"}}}}, [{"n": 1, "s": "2"}, {"n": 3}]),
        ({"type": "array", "items": {"type": "array", "items": {"type": "boolean"}}}, [[True], []]),
        ({"type": "object"}, {}),
        ({"type": "object"}, {"item": "a"}),
        (either("string", "array"), ["a"]),
        ({}, {"invoke": ["a", "b"]}),
    ],
)
def test_minimax_m3_nests_its_values(schema, value):
    seen = judge_every_way({"content": minimax_m3([["f", {"a": value}]]), "request": offering(schema)})
    assert (seen.parsed_calls, seen.faults) == ([["f", {"a": value}]], {"markup_in_content"})


@pytest.mark.parametrize(
    "text",
    [
        minimax_m3([writing(f"one {MARK}</content> two")]),
        minimax_m3([LIST]).replace("timeout", "command"),
        minimax_m3([writing(json.loads("[" * 100 + '"a"' + "]" * 100))]),
        '[TOOL_CALLS]write[ARGS]{"path": "a", "content": "print("}")\\nand more"}',
        '[TOOL_CALLS]write[ARGS]{"path": "a", "content": "half" <br>',
        '[TOOL_CALLS]shell[ARGS]{"command": "ls"[TOOL_CALLS]now[ARGS]{}',
        "[TOOL_CALLS]now[ARGS] is how it begins.",
        '[TOOL_CALLS][{"name": "now", "arguments": {}} and so on]',
        '<|tool_call>call:shell{command:<|"|>a <|"|> b<|"|>}<tool_call|>',
        "<|tool_call>call:shell{command:ls}<tool_call|>",
        '<|python_start|>[shell("ls")]<|python_end|>',
        '<|python_start|>[shell(command="echo "a"")]<|python_end|>',
        '<|python_start|>[shell(command="a" + "b")]<|python_end|>',
        '<|python_start|>[shell(command="a", command="b")]<|python_end|>',
    ],
    ids=range(14),
)
def test_markup_whose_end_is_in_doubt_makes_no_call(text):
    seen = judge_every_way({"content": text})
    assert (seen.faults, seen.untouched) == ({"invalid_markup"}, True)


@pytest.mark.parametrize(
    "text", ["Mistral writes [TOOL_CALLS] first.", "[TOOL_CALLS][1] and [TOOL_CALLS]browse{}", "a[0]<b", "[TOOL_CALLS]"]
)
def test_a_mention_of_an_opener_is_text(text):
    seen = judge_every_way({"content": text})
    assert (seen.verdict, seen.untouched) == ("valid", True)


@pytest.mark.parametrize(
    "text",
    [
        "[TOOL_CALLS]now{}",
        '[TOOL_CALLS] [{"arguments": {}, "name": "now", "id": "a1B2c3D4e"}]',
        '<｜DSML｜function_calls><｜DSML｜invoke name="now" /></｜DSML｜function_calls>',
        '<｜DSML｜ invoke name="now"/>',
        "<|channel|>analysis to=functions.now code<|message|>{}<|end|>",
        "<|channel|>commentary to=functions.now<|channel|>commentary<|constrain|>json<|message|>{}",
        "<|tool_call>call:now{ }<tool_call|>",
        "<|python_tag|>[now(),]",
        '<|python_tag|>{"name": "now", "parameters": {}};',
        '<|python_start|>{"type": "function", "name": "now", "parameters": {}}<|python_end|>',
        f"<|close|>response<|sep|>{WRITERS['kimi-k3']([NOW])}<|close|>message<|sep|>",
    ],
)
def test_other_spellings_leave_nothing_in_the_text(text):
    seen = judge_every_way({"content": f"Looking.{text}"})
    assert (seen.parsed_calls, seen.content) == ([NOW], "Looking.")


def test_a_harmony_header_may_go_on_from_the_prompt():
    header = " to=functions.now<|channel|>commentary json<|message|>{}"
    assert judge_every_way({"content": header}).parsed_calls == [NOW]
    for text in (f"Not{header}", "to", "to=functions.now is a recipient."):
        assert judge_every_way({"content": text}).verdict == "valid"


@pytest.mark.parametrize(
    "text",
    [
        "<|channel|>final<|message|>Yes.<|return|>",
        '<|channel|>commentary to=browser.search <|constrain|>json<|message|>{"query": "owls"}',
        "<|python_tag|>print([1, 2])<|eom_id|>",
        "<|python_start|>[abs(x) for x in xs]<|python_end|>",
    ],
)
def test_other_messages_in_a_familys_tags_are_text(text):
    seen = judge_every_way({"content": text})
    assert (seen.verdict, seen.untouched) == ("valid", True)


@pytest.mark.parametrize("name", ["qwen-tagged", "glm-4.7", "minimax-m2", "deepseek-v4", "kimi-k3"])
@pytest.mark.parametrize("instead", ["{} And now: ", "{}\nAnd now:\n", "</path>"])
def test_a_value_that_runs_on_into_the_next_parameter_makes_no_call(name, instead):
    text = WRITERS[name]([writing("b")])
    closer = TAG.search(text, text.index("a.md"))[0]
    seen = judge_every_way({"content": text.replace(closer, instead.format(closer), 1).replace(": \n", ": ")})
    assert (seen.faults, seen.untouched) == ({"invalid_markup"}, True)


def test_kimi_k3_unescapes_keys_and_not_values():
    seen = judge({"content": WRITERS["kimi-k3"]([["now", {"a&amp;&quot;": "&amp;"}]])})
    assert seen.parsed_calls == [["now", {'a&"': "&amp;"}]]
