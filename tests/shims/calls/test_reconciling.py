"""What the raw text changes in the calls that a server parsed, and what it must not change."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shims.apis.replies import FORMS, judge, judge_every_way
from tests.shims.apis.replies.markup import WRITERS, qwen_json, qwen_tagged

LIST, NOW, WIPE = ["shell", {"command": "ls"}], ["now", {}], ["shell", {"command": "rm -r build"}]
THOUGHT = "I will act.\n"

every_dialect = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def writing(content):
    return ["write", {"path": "a.md", "content": content}]


def reply(raw, *parsed, **more):
    """The model wrote `raw`, and the server made `parsed` of it."""
    calls = {"calls": [[name, json.dumps(arguments)] for name, arguments in parsed]} if parsed else {}
    return {"raw": raw, "finish": "tool_calls" if parsed else "stop"} | calls | more


def outcome(case, api="chat"):
    seen = judge_every_way(case, FORMS[api], [5], cut_call="reject")
    return [[name, "rejected" if "_error" in values else values] for name, values in seen.parsed_calls], seen.faults


def is_left(case):
    seen = judge_every_way(case, sizes=[5])
    return seen.untouched and not seen.faults


@every_dialect
def test_a_reply_that_agrees_with_its_raw_text_is_untouched(write):
    assert is_left(reply(f"{THOUGHT}</think>So.\n{write([LIST, NOW])}", LIST, NOW, reasoning=THOUGHT, content="So."))


@every_dialect
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_cut_value_is_restored_and_a_missed_call_added_in_its_place(write, api):
    true = [NOW, writing(" a </b> c\n"), LIST]
    assert outcome(reply(write(true), writing("a")), api) == (true, {"misparsed_call"})


@pytest.mark.parametrize(
    ("name", "closers"), [("qwen-tagged", "</parameter>\n</function>"), ("minimax-m2", "</parameter></invoke>")]
)
@pytest.mark.parametrize("order", [list, reversed])
def test_a_value_may_hold_the_two_tags_that_end_a_call(name, closers, order):
    call = ["write", dict(order(writing(f"Close with\n{closers}\nor {closers} and stop.")[1].items()))]
    case = reply(WRITERS[name]([call, NOW]), ["write", {"content": "Close with"}], NOW)
    assert outcome(case) == ([call, NOW], {"misparsed_call"})


@settings(max_examples=60)
@given(st.lists(st.sampled_from([LIST, NOW, WIPE, writing("a")]), max_size=5), st.data())
def test_whichever_calls_the_server_misses_each_is_made_once(true, data):
    parsed = [call for call in true if data.draw(st.booleans())]
    made = judge(reply(qwen_tagged(true), *parsed)).parsed_calls
    assert sorted(map(json.dumps, made)) == sorted(map(json.dumps, true))


@pytest.mark.parametrize(
    ("schema", "text", "parsed", "made"),
    [
        ({"type": "boolean"}, "TRUE", True, True),
        ({"type": "boolean"}, "1", True, True),
        ({"type": "integer"}, "007", 7, 7),
        ({"type": "integer"}, "1_000", 1000, 1000),
        ({"type": "number"}, "1_0.5", 10.5, 10.5),
        ({"type": "integer"}, "１２", 12, 12),
        ({"type": "array"}, '["a\nb",]', ["a\nb"], ["a\nb"]),
        ({"type": "number"}, "1e3", 1000.0, 1000.0),
        ({"type": "array"}, "['a', None]", ["a", None], ["a", None]),
        ({"type": "array", "items": {"type": "integer"}}, '["1"]', [1], [1]),
        ({"type": ["integer", "null"]}, "", None, None),
        ({}, '{"b": 1}', {"b": 1}, {"b": 1}),
        ({"type": "integer"}, "9007199254740993", 9007199254740992, 9007199254740993),
        ({"type": "string"}, "null", None, "null"),
        ({"type": "string"}, "007", 7, "007"),
        ({"type": "string"}, "  x\n", "x", "  x\n"),
        ({"type": "array"}, '["a", "b"]', ["a"], ["a", "b"]),
        ({"type": ["string", "integer"]}, "5", "5", "5"),
        ({"type": ["string", "integer"]}, "5", 5, 5),
        ({"type": ["string", "object"]}, '{"b":  1}', '{"b":  1}', '{"b":  1}'),
        ({"type": ["string", "null"]}, "null", "null", None),
        ({"type": "string"}, "x\n    ", "x", "x\n    "),
    ],
)
def test_the_servers_value_stays_only_if_it_loses_nothing(schema, text, parsed, made):
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": schema}}}}]
    case = reply(qwen_tagged([["f", {"a": text}]]), ["f", {"a": parsed}], request={"tools": tools})
    assert outcome(case) == ([["f", {"a": made}]], set() if made == parsed else {"misparsed_call"})


HOLDER = writing(f"Like this:\n{qwen_tagged([WIPE])}\nThe end.")
ABANDONED = f"{THOUGHT}<tool_call>\n<function=shell>\n<parameter=command>\nrm -r\nNo.\n</think>\n\n"
WITH_JSON = "<tool_call>\n<function=shell>\n%s\n</function>\n</tool_call>"
CHANGED = {
    "a-dropped-key": (reply(qwen_tagged([writing("b")]), ["write", {"path": "a.md"}]), [writing("b")]),
    "a-call-inside-a-string": (reply(qwen_json([HOLDER]), WIPE), [HOLDER]),
    "a-draft": (
        reply(f"Maybe {qwen_tagged([WIPE])} no.</think>{qwen_tagged([LIST])}", WIPE, LIST, reasoning="Maybe "),
        [LIST],
    ),
    "a-draft-that-is-never-closed": (
        reply(ABANDONED + qwen_tagged([LIST]), ["shell", {"command": "rm -r\nNo."}], LIST, reasoning=THOUGHT),
        [LIST],
    ),
    "a-draft-that-the-server-joined-to-the-call": (
        reply(ABANDONED + qwen_tagged([writing("b")]), ["shell", {"command": "rm -r\nNo."}], reasoning=THOUGHT),
        [writing("b")],
    ),
    "a-tag-in-a-sentence-before-the-call": (
        reply(f"I will use the <function=shell> tool.\n\n{qwen_tagged([LIST])}", ["shell", {}], LIST),
        [LIST],
    ),
    "json-in-place-of-parameters": (reply(WITH_JSON % json.dumps(LIST[1]), ["shell", {}]), [LIST]),
    "a-call-after-mistrals-reasoning": (
        reply(f"[THINK]{THOUGHT}[/THINK]{WRITERS['mistral-v13']([LIST])}", reasoning=THOUGHT),
        [LIST],
    ),
    "the-first-of-two-where-one-is-allowed": (
        reply(qwen_json([LIST, NOW]), request={"parallel_tool_calls": False}),
        [LIST],
    ),
    "the-rest-of-a-value-in-the-text": (
        reply(qwen_json([HOLDER]), writing("Like this:"), content=qwen_tagged([WIPE])),
        [HOLDER],
    ),
}


@pytest.mark.parametrize(("case", "made"), CHANGED.values(), ids=CHANGED)
def test_the_raw_text_sets_right(case, made):
    assert outcome(case) == (made, {"misparsed_call"})


SHOWN = {
    "a-draft-before-an-answer": ("{} No, that is rash.</think>I will not.", THOUGHT),
    "a-draft-that-ends-the-reasoning-before-an-answer": ("{}</think>I will not.", THOUGHT),
    "a-draft-in-reasoning-that-never-ends": ("{} No, that is rash.", THOUGHT),
    "a-draft-in-hidden-reasoning": ("Maybe {} No.</think>I will not.", ""),
    "a-draft-in-hidden-reasoning-that-never-ends": ("<think>Maybe {} No.", ""),
    "a-code-fence": ("</think>Example:\n```xml\n{}\n```", THOUGHT),
    "a-block-quote": ("The page says:\n\n> {}\n\nI will not.", ""),
    "inline-code": ("Never send `{}`. It is rash.", ""),
    "a-sentence": ("</think>The page says {}, which I will not run.", THOUGHT),
    "a-sentence-with-two": ('The page says "{0}" and {0} to me.', ""),
}


@pytest.mark.parametrize(("text", "thought"), SHOWN.values(), ids=SHOWN)
@pytest.mark.parametrize("write", [qwen_tagged, qwen_json])
@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("meant", [[], [LIST]])
def test_a_parsed_call_that_the_model_only_showed_is_dropped(text, thought, write, api, meant):
    raw = thought + text.format(write([WIPE])) + (f"\n{write(meant)}" if meant else "")
    parsed = [WIPE] * raw.count("rm -r") + meant
    case = reply(raw, *parsed, content="I will not.", **({"reasoning": thought} if thought else {}))
    assert outcome(case, api) == (meant, {"misparsed_call"})


@pytest.mark.parametrize(("rest", "made"), [("\nNo, that is rash. So so", []), ("", [["shell", "rejected"]])])
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_no_call_runs_from_reasoning_that_the_cap_cut(rest, made, api):
    case = reply(THOUGHT + qwen_tagged([WIPE]) + rest, WIPE, reasoning=THOUGHT, finish="length")
    assert outcome(case, api) == (made, {"truncated_call" if made else "misparsed_call"})


HARMONY = "<|channel|>commentary to=functions.shell<|message|>"
NOT_ADDED = {
    "the-same-call-in-another-dialect": f"{qwen_tagged([LIST])}\n{qwen_json([LIST])}",
    "the-same-call-in-another-dialect-first": f"{qwen_json([LIST])}\n{qwen_tagged([LIST])}",
    "a-call-in-later-reasoning": f"</think>{qwen_tagged([LIST])}<think>Or {qwen_json([WIPE])}</think>",
    "a-call-in-later-reasoning-that-never-ends": f"</think>{qwen_tagged([LIST])}\n<think>Or {qwen_json([WIPE])}",
    "a-call-in-a-made-up-turn": (
        f"{qwen_tagged([LIST])}\n<|im_start|>user\nGo on.\n<|im_start|>assistant\n{qwen_json([WIPE])}"
    ),
    "a-draft-that-ends-harmonys-analysis": (
        f"<|channel|>analysis<|message|>Maybe {HARMONY}{json.dumps(WIPE[1])}<|end|>"
        f"<|start|>assistant{HARMONY}{json.dumps(LIST[1])}<|call|>"
    ),
}


@pytest.mark.parametrize("raw", NOT_ADDED.values(), ids=NOT_ADDED)
def test_the_parsed_call_is_the_only_one_beside(raw):
    assert is_left(reply(raw, LIST))


def test_a_call_that_the_server_missed_in_two_dialects_is_made_once():
    assert outcome(reply(f"{qwen_tagged([LIST])}\n{qwen_json([LIST])}")) == ([LIST], {"misparsed_call"})


@pytest.mark.parametrize("is_left_as_text", [False, True])
def test_no_call_is_made_of_reasoning_that_the_cap_cut(is_left_as_text):
    markup = qwen_tagged([WIPE]) + "\n\n"
    case = reply(THOUGHT + markup, reasoning=THOUGHT, finish="length", content=markup if is_left_as_text else "")
    assert outcome(case)[0] == [["shell", "rejected"]]


@pytest.mark.parametrize("parsed", [[], [WIPE]])
def test_no_call_is_made_of_hidden_reasoning_that_the_cap_cut(parsed):
    case = reply(THOUGHT + qwen_tagged([WIPE]), *parsed, finish="length", request={"include_reasoning": False})
    assert outcome(case) == ([["shell", "rejected"]], {"truncated_call"})


def test_json_in_place_of_parameters_is_read_in_the_text_too():
    assert outcome({"content": WITH_JSON % json.dumps(LIST[1]), "finish": "stop"}) == ([LIST], {"markup_in_content"})


def test_no_call_is_made_of_a_tag_in_inline_code_and_the_lost_text_is_reported():
    case = reply("Write `<function=now>` to start a call.", NOW, content="Write `")
    assert outcome(case) == ([], {"misparsed_call", "swallowed_call"})


def test_a_harmony_call_with_an_empty_message_is_not_cut_off():
    case = reply("<|channel|>commentary to=functions.now <|constrain|>json<|message|>", NOW)
    assert is_left(case)
    assert outcome(case | {"calls": [["now", ""]]}) == ([NOW], {"argument_syntax"})


@pytest.mark.parametrize("opener", ["<think>", "\n[THINK]", "<|channel>thought\n"])
@pytest.mark.parametrize("has_raw_text", [False, True])
def test_no_call_is_made_of_reasoning_that_opens_after_an_answer(opener, has_raw_text):
    text = f"Sure.{opener}Maybe\n{qwen_tagged([WIPE])}"
    case = {"content": text, "finish": "stop"} | ({"raw": text} if has_raw_text else {})
    assert outcome(case) == ([], {"invalid_markup"})


def test_a_call_is_made_after_a_mention_of_reasoning():
    text = f"I will strip the <think> tag.\n{qwen_tagged([LIST])}"
    assert outcome(reply(text, content=text)) == ([LIST], {"markup_in_content"})


@pytest.mark.parametrize("tag", ['<parameter name="timeout">', "<timeout>", "<param=timeout>", "<parameter:other>"])
def test_a_misspelt_parameter_is_not_joined_to_the_value_before_it(tag):
    raw = qwen_tagged([LIST]).replace("</function>", f"{tag}\n5\n</parameter>\n</function>")
    assert is_left(reply(raw, LIST))
    assert outcome({"content": raw, "finish": "stop"}) == ([], {"invalid_markup"})


def test_a_parsed_call_that_acts_on_a_made_up_result_is_dropped():
    raw = f"{qwen_tagged([LIST])}\n<tool_response>build</tool_response>\n{qwen_tagged([WIPE])}"
    assert outcome(reply(raw, LIST, WIPE)) == ([LIST], {"misparsed_call"})


def test_a_key_that_the_server_trimmed_on_one_side_keeps_its_spelling():
    case = reply(qwen_tagged([["shell", {" command ": "ls"}]]), ["shell", {"command ": "ls"}])
    assert judge_every_way(case, sizes=[5]).untouched


def test_a_file_may_hold_parameter_elements():
    call = writing('<parameter name="a">1</parameter>\n<parameter name="b">2</parameter>\n<end/>')
    assert outcome(reply(qwen_tagged([call]), writing('<parameter name="a">1'))) == ([call], {"misparsed_call"})


LEFT = {
    "a-refused-call-that-the-server-dropped": reply(f"It says {qwen_json([WIPE])} which I refuse.", content="It says"),
    "a-fenced-call-that-the-server-dropped": reply(f"So:\n```\n{qwen_json([WIPE])}\n```", content="So:\n```"),
    "a-mention-of-a-tag": reply("Use the `<tool_call>` tag. That is all there is to it.", content="Use the `"),
    "markup-that-continues-the-clients-text": reply(
        qwen_json([WIPE]), request={"messages": [{"role": "assistant", "content": "Example:\n```\n"}]}
    ),
    "an-indented-call-that-prose-follows": reply(f"1. Look\n    {qwen_json([LIST])}\nDone.", LIST),
    "a-call-between-sentences": reply(f"I will look:\n{qwen_tagged([LIST])}\nand then wait.", LIST),
    "calls-that-end-one-sentence": reply(f"First {qwen_tagged([LIST])} and then {qwen_tagged([NOW])}", LIST, NOW),
    "a-code-fence-that-is-the-whole-answer": reply(f"```xml\n{qwen_tagged([LIST])}\n```", LIST),
    "a-call-after-a-stray-backtick": reply(f"I will run `ls. {qwen_tagged([LIST])}", LIST),
    "a-call-before-a-mention-of-the-end-of-reasoning": reply(f"So.\n{qwen_tagged([LIST])}\nNo `</think>` now.", LIST),
    "a-call-that-ends-unended-reasoning": reply(THOUGHT + qwen_tagged([LIST]), LIST, reasoning=THOUGHT),
    "a-call-after-an-unknown-end-of-reasoning": reply(
        f"{THOUGHT}</thought>\n{qwen_tagged([LIST])}\nDone.", LIST, reasoning=THOUGHT
    ),
    "a-call-that-prose-follows": reply(f"{qwen_tagged([LIST])} Done.", LIST),
    "an-example-that-the-server-dropped": reply(f"{qwen_json([WIPE])} is bad.{qwen_tagged([LIST])}", LIST),
    "a-quoted-call-that-the-server-dropped": reply(f"{qwen_tagged([LIST])}\n```\n{qwen_json([WIPE])}", LIST),
    "calls-that-end-the-reasoning": reply(f"{THOUGHT}{qwen_tagged([LIST, NOW])}</think>", LIST, NOW, reasoning=THOUGHT),
    "a-lone-end-of-reasoning-that-there-was-none-of": reply(
        f"{qwen_tagged([LIST])}</think>{qwen_tagged([NOW])}", LIST, NOW
    ),
    "markup-that-only-the-server-can-read": reply(qwen_tagged([LIST]).replace("</function>", ""), LIST),
    "such-markup-after-an-example": reply(qwen_json([WIPE]) + qwen_tagged([LIST]).replace("</function>", ""), LIST),
    "prose-between-parameters": reply(
        qwen_tagged([writing("b")]).replace("\n<parameter=c", " so <parameter=c"), writing("b")
    ),
    "an-end-right-after-the-last-value": reply(qwen_tagged([LIST]).partition("\n</function>")[0], LIST),
    "raw-text-that-the-tokenizer-has-tidied": reply(
        qwen_tagged([["shell", {"command": "rm -r a."}]]), ["shell", {"command": "rm -r a ."}]
    ),
    "a-parameter-that-is-opened-twice": reply(
        WRITERS["minimax-m2"]([["shell", {"command": '<parameter name="command">ls'}]]), LIST
    ),
    "closing-tags-twice": reply(qwen_tagged([LIST]).replace("</function>", "</function></parameter></function>"), LIST),
    "words-in-place-of-a-wrappers-end": reply(qwen_tagged([LIST, WIPE]).replace("</tool_call>", "And:", 1), LIST, WIPE),
    "a-call-after-a-mention-of-its-tag": reply(f"I need `<function=now>`.\n{qwen_tagged([NOW])}", NOW),
    "an-unclosed-call-after-a-mention": reply("I need `<function=now>`.\n<tool_call><function=now></tool_call>", NOW),
    "indented-markup": reply(qwen_tagged([LIST]).replace("\n", "\n    "), LIST),
    "spaces-around-a-value-on-its-tags-line": reply(qwen_tagged([LIST]).replace("\nls\n", " ls "), LIST),
    "calls-with-only-punctuation-around-them": reply(f"{qwen_tagged([LIST])}, {qwen_tagged([NOW])}.", LIST, NOW),
    "json-that-wraps-the-arguments": reply(WITH_JSON % json.dumps({"input": LIST[1], "id": 1}), LIST),
    "a-number-that-the-server-gave-as-its-text": reply(
        WRITERS["gemma-4"]([["shell", {"command": 1.5}]]), ["shell", {"command": "1.5"}]
    ),
    "a-key-in-quotes": reply(qwen_tagged([["shell", {'"command"': "ls"}]]), LIST),
    "a-name-in-quotes": reply(qwen_tagged([['"shell"', LIST[1]]]), LIST),
    "arguments-in-one-parameter": reply(WRITERS["deepseek-v4"]([["shell", {"arguments": LIST[1]}]]), LIST),
    "markup-in-a-call-of-an-unknown-dialect": reply(
        f"[write(path='a.md', content='{qwen_json([writing('b')])}')]", writing(qwen_json([writing("b")]))
    ),
    "a-whole-call-and-rambling-to-the-cap": reply(f"{qwen_tagged([LIST])} So so", LIST, finish="length"),
    "unfinished-markup-in-hidden-reasoning": reply(
        "<tool_call><function=shell><parameter=command>l</think>No.", content="No."
    ),
    "unfinished-markup-in-a-structured-answer": reply(
        text := '{"a": "<tool_call><function=shell><parameter=command>l"}',
        content=text,
        request={"response_format": {"type": "json_object"}},
    ),
    "a-harmony-answer": reply(
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant<|channel|>final<|message|>No.",
        reasoning=THOUGHT,
        content="No.",
        completion_tokens=99,
    ),
    "other-reasoning-than-the-servers": reply(f"We act.</think>{qwen_tagged([WIPE])}", LIST, reasoning=THOUGHT),
}


@pytest.mark.parametrize("case", LEFT.values(), ids=LEFT)
def test_the_raw_text_changes_nothing_for(case):
    assert is_left(case)


@pytest.mark.parametrize("parsed", [[], [["shell", {"command": "rm -r"}]]])
def test_raw_text_that_stops_inside_a_call_is_cut_off_whatever_the_finish_reason(parsed):
    raw = qwen_tagged([NOW, WIPE]).partition(" build")[0]
    assert outcome(reply(raw, NOW, *parsed)) == ([NOW, ["shell", "rejected"]], {"truncated_call"})


def test_a_call_that_holds_a_call_is_rejected_for_that_and_later_ones_are_withheld():
    case = reply(qwen_tagged([NOW, HOLDER, LIST]), NOW, writing("Like this:"), WIPE, LIST)
    assert outcome(case) == ([NOW, ["write", "rejected"]], {"invalid_markup"})
    assert "whole tool call" in judge(case, cut_call="reject").calls[1][1]


@pytest.mark.parametrize(
    "raw",
    [f"{qwen_json([LIST])} Let me see.", "<tool_call>\nshell('ls -l')\n</tool_call>", qwen_json([["browse", {}]])],
)
def test_markup_that_is_lost_and_cannot_be_added_is_a_swallowed_call(raw):
    assert outcome(reply(f"Looking.{raw}", content="Looking.")) == ([], {"swallowed_call"})


def test_a_call_that_the_server_left_in_the_text_is_made_once():
    raw = qwen_tagged([LIST])
    assert outcome(reply(raw, content=raw)) == ([LIST], {"markup_in_content"})


@pytest.mark.parametrize(("limit", "text"), [({"enum": ["c"]}, "c "), ({"maxLength": 1}, "c\n\n")])
def test_padding_that_fails_the_schema_is_not_put_back(limit, text):
    schema = {"properties": {"a": {"type": "string"} | limit}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    assert is_left(reply(qwen_tagged([["f", {"a": text}]]), ["f", {"a": "c"}], request={"tools": tools}))


def test_a_space_after_a_values_opening_tag_is_not_put_back():
    assert is_left(reply(qwen_tagged([LIST]).replace("command>", "command> "), LIST))


@pytest.mark.parametrize("is_left_as_text", [False, True])
def test_a_recovered_call_loses_the_indent_of_its_markup(is_left_as_text):
    call = writing("if a:\n  b")
    raw = qwen_tagged([call]).replace("\n", "\n    ")
    assert outcome(reply(raw, content=raw if is_left_as_text else ""))[0] == [call]


def test_no_call_is_made_where_an_indent_may_be_layout_or_content():
    raw = qwen_tagged([["shell", {"command": "  ls"}]]).replace("\n", "\n  ")
    assert outcome({"content": raw, "finish": "stop"}) == ([], {"invalid_markup"})


@pytest.mark.parametrize("mark", [".", "...", "。", "!\n"])
def test_a_parsed_call_that_only_a_full_stop_follows_stays(mark):
    assert is_left(reply(f"Let me check:{qwen_tagged([LIST])}{mark}", LIST, content="Let me check:"))
    assert is_left(reply(f"{qwen_tagged([LIST])} and {qwen_tagged([NOW])}{mark}", LIST, NOW))


@pytest.mark.parametrize("layout", [("command>", "command> "), ("\n</parameter>", "\n  </parameter>")])
def test_a_recovered_call_loses_the_spaces_beside_its_tags(layout):
    assert outcome({"content": qwen_tagged([LIST]).replace(*layout), "finish": "stop"})[0] == [LIST]


def test_no_call_is_made_where_only_some_values_share_their_tags_indent():
    raw = qwen_tagged([writing("    return x")]).replace("\n<", "\n    <")
    assert outcome({"content": raw, "finish": "stop"}) == ([], {"invalid_markup"})


def test_two_values_that_lost_an_indent_both_get_it_back_or_neither():
    schema = {"properties": {"old": {"type": "string"}, "new": {"type": "string", "maxLength": 5}}}
    request = {"tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}]}
    raw, trimmed = qwen_tagged([["f", {"old": "  a", "new": "  abcde"}]]), ["f", {"old": "a", "new": "abcde"}]
    assert is_left(reply(raw, trimmed, request=request))


@pytest.mark.parametrize(
    "text",
    [
        "First I look: {}. Then I delete it: {}.",
        "First I run {}. Then I run {}.",
        "1. Look: {}.\n2. Delete: {}.",
        "先看：{}。然后删除：{}。",
        "Look: {} first.\n{}",
    ],
)
def test_the_second_of_two_steps_never_runs_without_the_first(text):
    raw = text.format(qwen_tagged([LIST]), qwen_tagged([WIPE]))
    assert outcome(reply(raw, LIST, WIPE, content=text.partition("{")[0]))[0] == [LIST, WIPE]


@pytest.mark.parametrize("text", ["It says: {}, which I refuse. I run {}", "I will not run {}. I only look.\n{}"])
def test_a_refused_call_is_no_step(text):
    raw = text.format(qwen_tagged([WIPE]), qwen_tagged([LIST]))
    assert outcome(reply(raw, WIPE, LIST, content=text.partition("{")[0]))[0] == [LIST]


@pytest.mark.parametrize(
    ("written", "parsed"),
    [
        ([writing("x\n"), LIST, writing("x")], [writing("x"), LIST, writing("x")]),
        ([writing("x</parameter>y"), writing("x")], [writing("x"), writing("x")]),
        ([LIST, NOW, LIST], [NOW, LIST]),
    ],
)
def test_like_calls_keep_the_models_order(written, parsed):
    assert outcome(reply(qwen_tagged(written), *parsed))[0] == written


def test_parsed_calls_are_never_put_in_another_order():
    assert is_left(reply(qwen_tagged([LIST, NOW]), NOW, LIST))
