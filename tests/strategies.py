"""Hypothesis strategies for JSON text, and a way to compare it to the digit."""

import json

from hypothesis import strategies as st

_awkward = st.sampled_from(["<", "&", "]]>", "</result>", "\r\n", "\x00", "\uffff", "\udce9", "\\", '"', " ", "NaN"])
texts = st.lists(st.text(max_size=4) | _awkward, max_size=3).map("".join)
numbers = st.from_regex(r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,24})?([eE][+-]?[0-9]{1,3})?", fullmatch=True)


def _quoted(text, escaped):
    return json.dumps(text, ensure_ascii=escaped).encode(errors="backslashreplace").decode()


def _containers(values):
    commas = st.sampled_from([",", ", ", " ,\r\n\t"])
    arrays = st.builds(lambda comma, items: f"[{comma.join(items)}]", commas, st.lists(values, max_size=3))
    pairs = st.dictionaries(texts, values, max_size=3).map(
        lambda d: [f"{_quoted(k, False)}: {v}" for k, v in d.items()]
    )
    return arrays | st.builds(lambda comma, members: f"{{{comma.join(members)}}}", commas, pairs)


_scalars = st.sampled_from(["null", "true", "false"]) | numbers | st.builds(_quoted, texts, st.booleans())
json_texts = st.recursive(_scalars, _containers, max_leaves=8)


def spelled(text):
    """A value that equals another only if the two JSON texts have the same digits and the same key order."""

    def number(digits):
        return "number", digits

    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_int=number, parse_float=number, parse_constant=refuse, object_pairs_hook=tuple)
