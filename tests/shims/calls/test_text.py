"""Think tags, structured output, and which text counts as quoted."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shims.calls.quoting import Quoting
from tests.shims.apis.replies import FORMS, judge, judge_every_way
from tests.shims.apis.replies.markup import WRITERS, qwen_tagged

LIST = ["shell", {"command": "ls"}]
CALL = qwen_tagged([LIST])
STRUCTURED = {"response_format": {"type": "json_schema"}}
every_api = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


@every_api
@pytest.mark.parametrize(
    ("setting", "content", "reasoning", "answer"),
    [
        ("keep", "<think>\nA < B.\n</think>\n\nYes.", "", None),
        ("move", "<think>\nA < B.\n</think>\n\nYes.", "A < B.\n", "Yes."),
        ("open", "<think>\nA < B.\n</think>\n\nYes.", "A < B.\n", "Yes."),
        ("keep", "A < B.</think>Yes.", "", None),
        ("move", "A < B.</think>Yes.", "", None),
        ("open", "A < B.</think>Yes.", "A < B.", "Yes."),
        ("move", "\n<think>A.</think>Write </think>.", "A.", "\nWrite </think>."),
        ("move", "<think>Never done </thi", "Never done </thi", ""),
        ("move", "The tag is <think>.", "", None),
        ("move", "<thin", "", None),
    ],
)
def test_think_tags(form, setting, content, reasoning, answer):
    seen = judge_every_way({"content": content}, form, think_tags=setting)
    assert (seen.reasoning, seen.content) == (reasoning, content if answer is None else answer)
    assert seen.faults - {"empty_reply"} == (set() if answer is None else {"think_in_content"})
    assert ("empty_reply" in seen.faults) == (answer == "")


def test_open_leaves_content_alone_if_the_server_took_out_the_reasoning():
    assert judge_every_way({"reasoning": "Easy.", "content": "Four."}, think_tags="open").untouched


@every_api
def test_kept_think_tags_still_count_as_reasoning(form):
    example = judge_every_way({"content": f"<think>{CALL}</think>No."}, form, think_tags="keep")
    assert (example.verdict, example.untouched) == ("valid", True)
    ending = judge_every_way({"content": f"<think>So:\n{CALL}\n</think>\n"}, form, think_tags="keep")
    assert (ending.content, ending.parsed_calls) == ("<think>So:\n</think>\n", [LIST])
    assert ending.faults == {"call_in_reasoning"}
    after = judge_every_way({"content": f"<think>```</think>{CALL}"}, form, think_tags="keep")
    assert (after.content, after.faults) == ("<think>```</think>", {"markup_in_content"})


@pytest.mark.parametrize(
    "case",
    [
        {"reasoning": CALL, "finish": "length"},
        {"reasoning": CALL, "content": "No."},
        {"reasoning": CALL, "calls": [["now", "{}"]], "finish": "tool_calls"},
        {"content": CALL, "request": {"tool_choice": "none"}},
        {"content": f"A ` opens code up to {CALL}"},
        {"content": f"Like so: ```xml\n{CALL}\n```"},
        {"content": f"```\n    ```\n~~~\n``` no\n{CALL}"},
        {"content": "x" * 3000 + "`" + CALL.replace("\n", "")},
        {"content": "Use <tool_call>{...}</tool_call>, <tool_call>name</tool_call> or <function=shell>"},
        {"content": "It opens with <tool_call>"},
        {"content": "It opens with <tool_call> and", "finish": "length"},
        {"content": "It opens with <tool_call> so", "finish": "length"},
        {"content": "At the cap.", "request": {"max_tokens": 9}},
    ],
)
def test_text_that_makes_no_call(case):
    seen = judge_every_way(case)
    assert (seen.verdict, seen.untouched) == ("valid", True)


@pytest.mark.parametrize(
    "reasoning", [f"{CALL} Or not.", f"{CALL}\n{CALL[:-30]}", CALL.replace("shell", "browse"), f"```\n{CALL}"]
)
def test_reasoning_that_makes_no_call_leaves_the_reply_empty(reasoning):
    seen = judge_every_way({"reasoning": reasoning})
    assert (seen.faults, seen.untouched) == ({"empty_reply"}, True)


@pytest.mark.parametrize("quote", ["``a` ", "\n```\n"])
def test_a_quotation_is_seen_across_the_blocks_of_a_long_text(quote):
    for length in range(65_532, 65_538):
        assert judge({"content": "x" * length + quote + CALL.replace("\n", "")}).untouched


@pytest.mark.parametrize(
    "before", ["A stray ` tick.\n", "`a` and ``b ` c`` ", "```\n```\n", "```a``` ", "> q\n\n", "   "]
)
def test_a_quotation_that_has_ended_hides_no_call(before):
    assert judge_every_way({"content": before + CALL}).parsed_calls == [LIST]


@pytest.mark.parametrize(
    "content",
    [
        f"{CALL}\nmore\n</parameter>\n</function>\n</tool_call>",
        f"{CALL}\n```\nmore\n</parameter>\n</function>\n</tool_call>",
        qwen_tagged([["shell", {"command": "a\n<parameter=example>\nb"}]]),
        qwen_tagged([["shell", {"command": "<parameter=a>1</parameter><parameter=b>2</parameter>"}]]),
        qwen_tagged([["shell", {"command": "a</parameter><parameter=command>b"}]]),
        "<tool_call><function=shell><parameter=command>ls</function></tool_call>",
        '<tool_call><function=shell>{"arguments": {"command": "ls"}}</function></tool_call>',
        '<tool_call>{"name": "shell", "arguments": {"command": "say "hi"}}</tool_call>',
        '<tool_call>{"name": "shell", "command": "ls"}</tool_call>',
        '<tool_call>{"name": "now", "name": "shell"}</tool_call>',
    ],
)
def test_markup_without_one_reading_stays_text(content):
    seen = judge_every_way({"content": content})
    assert (seen.faults, seen.untouched) == ({"invalid_markup"}, True)


def test_unreadable_markup_does_not_cost_the_other_calls():
    broken = '<tool_call>{"name": now}</tool_call>'
    seen = judge_every_way({"content": broken + CALL})
    assert (seen.content, seen.parsed_calls, seen.faults) == (broken, [LIST], {"invalid_markup", "markup_in_content"})


@pytest.mark.parametrize(
    "content",
    [
        "<tool_call>\n<function=shell>\n<parameter=command>\nls\n</parameter>\n</function>",
        CALL.replace("\n", "\r\n"),
        '<tool_call>{"name": "shell", "arguments": {"command": "ls"}}',
        '<tool_call>{"name": "shell", "arguments": {"command": "ls"}\n</tool_call>',
        '<tool_call>{"name": "shell", "arguments": {"command": "ls"}}}\n</tool_call>',
        '<tool_call>{"arguments": "{\\"command\\": \\"ls\\"}", "name": "shell"}</tool_call>',
        "<tool_call>{'name': 'Shell', 'parameters': {'command': 'ls'}}</tool_call>",
    ],
)
def test_markup_with_a_harmless_flaw_is_read(content):
    seen = judge_every_way({"content": content})
    assert (seen.content, seen.parsed_calls, seen.verdict) == ("", [LIST], "repaired")


@pytest.mark.parametrize(("finish", "calls"), [("stop", [["shell", {"command": "ls", "timeout": 5}]]), ("length", [])])
def test_a_missing_parameter_end_is_tolerated_unless_the_reply_is_cut(finish, calls):
    content = (
        "<tool_call>\n<function=shell>\n<parameter=command>\nls\n<parameter=timeout>\n5\n</parameter>\n</function>"
    )
    seen = judge_every_way({"content": content, "finish": finish})
    assert (seen.content, seen.parsed_calls) == ("", calls)


@every_api
@pytest.mark.parametrize(
    ("content", "sent"),
    [
        ('{"a": "\\\\", "b": "\\"}"} Done.', '{"a": "\\\\", "b": "\\"}"}'),
        ("\n[[1], 2]\n\nThere.", "\n[[1], 2]"),
        ('```json\n{"a": "```"}\n```\nDone.', '{"a": "```"}'),
        ("```\n[1]", "[1]"),
        ('```json\n{"a": oops}\n```', None),
        ('```json\n{"a": "unfinished', None),
        ("```python\nprint([1])\n```", None),
        ("``", None),
        ('{"a": 1}\n\n', None),
        ('{"a": "unfinished', None),
        ("[Note] it is not JSON.", None),
        ('Here: {"a": 1} Done.', None),
        ('{"example": "<function=now></function>"}', None),
    ],
)
def test_text_after_structured_output_is_removed(form, content, sent):
    seen = judge_every_way({"content": content, "request": STRUCTURED}, form)
    assert (seen.content, seen.faults) == ((sent, {"trailing_text"}) if sent else (content, set()))


FRAGMENTS = [
    *(write([LIST]) for write in WRITERS.values()),
    *CALL.partition("ls"),
    *["<tool_call>", "</tool_call>", "<function=now>", "</function>", "</parameter>", "<think>", "</think>", "now"],
    *["\n", "    ", "`", "```", "> ", "<", '{"a": 1}', '{"name": "', '"', "Word. "],
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join)


@every_api
@given(
    case=st.fixed_dictionaries(
        {"content": texts, "finish": st.sampled_from(["stop", "length"])},
        optional={"reasoning": texts, "request": st.just(STRUCTURED)},
    ),
    size=st.integers(1, 40),
    think_tags=st.sampled_from(["keep", "move", "open"]),
)
def test_any_split_gives_the_whole_replys_result(form, case, size, think_tags):
    whole, streamed = (judge(case, form, each, think_tags=think_tags, cut_call="reject") for each in (None, size))
    assert streamed == whole
    assert whole.verdict != "valid" or (whole.untouched and streamed.untouched)


@every_api
@pytest.mark.parametrize(
    ("content", "left", "calls"),
    [
        (f"{CALL}\nor not.\n</think>\n\nShall I?", None, []),
        (f"{CALL}</think>", None, []),
        (f"{CALL}\n</think>\n\n{qwen_tagged([['now', {}]])}", f"{CALL}\n</think>", [["now", {}]]),
        (f"{CALL} <think>Hm.</think>", None, []),
        (f"{CALL} It ends in `</think>`.", None, []),
    ],
)
def test_markup_before_a_lone_end_of_reasoning_is_a_draft(form, content, left, calls):
    seen = judge_every_way({"content": content}, form)
    assert (seen.content, seen.parsed_calls) == (content if left is None else left, calls)


@pytest.mark.parametrize("field", ["content", "reasoning"])
@pytest.mark.parametrize("strays", ["</tool_call>", "\n</function>\n</tool_call>\n", "\n</tool_call></tool_call>"])
def test_stray_closing_tags_do_not_cost_a_whole_call(field, strays):
    seen = judge_every_way({field: CALL + strays})
    assert (seen.content, seen.reasoning, seen.parsed_calls) == ("", "", [LIST])


def test_closing_tags_that_could_end_a_value_are_no_strays():
    seen = judge_every_way({"content": f"{CALL}\n</parameter>\n</function>\n</tool_call>"})
    assert (seen.faults, seen.untouched) == ({"invalid_markup"}, True)


@every_api
@pytest.mark.parametrize(
    ("content", "left"),
    [
        ("<tool_call>\n", ""),
        ("Looking.\n<tool_call>\n\n</tool_call>", "Looking.\n"),
        ("\n</function>\n</tool_call>", ""),
        ("So.<tool_call></tool_call>\nDone.", "So.\nDone."),
        ("Use <tool_call> and </tool_call> to call.", None),
        ("It ends in `</tool_call>`\n", None),
        ("the rest of a file\n</parameter>\n</function>\n</tool_call>", None),
    ],
)
def test_a_wrappers_tags_beside_a_parsed_call_leave_the_text(form, content, left):
    seen = judge_every_way({"content": content, "calls": [["now", "{}"]], "finish": "tool_calls"}, form)
    assert (seen.content.strip(), seen.faults) == (
        (content.strip(), set()) if left is None else (left.strip(), {"markup_in_content"})
    )
    assert judge_every_way({"content": content}, form).untouched


@pytest.mark.parametrize(("space", "is_the_tag"), [(" ", True), ("", False), ("\n", False), (" " * 99, False)])
def test_a_space_inside_a_tag_counts_wherever_the_text_was_split(space, is_the_tag):
    quoting = Quoting()
    for piece in ("<｜DSML｜" + space, "calls>", "\n" * 99):
        quoting.add(piece)
        assert not quoting.is_quoted()
    assert quoting.follows(("<｜DSML｜ calls>",)) is is_the_tag


THOUGHTS = {
    "mistral": "[THINK]{}[/THINK]",
    "gemma": "<|channel>thought\n{}<channel|>",
    "harmony": "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
}


@pytest.mark.parametrize("thought", THOUGHTS.values(), ids=THOUGHTS)
def test_each_familys_reasoning_is_as_in_think_tags(thought):
    draft = f"Maybe {CALL}\nor not."
    seen = judge_every_way({"content": thought.format(draft) + "No."})
    assert (seen.reasoning, seen.content, seen.calls, seen.faults) == (draft, "No.", [], {"think_in_content"})
    assert judge_every_way({"content": thought.format(draft) + "No."}, think_tags="keep").untouched
    seen = judge_every_way({"content": thought.format(CALL)}, think_tags="keep")
    assert (seen.parsed_calls, seen.faults) == ([LIST], {"call_in_reasoning"})
