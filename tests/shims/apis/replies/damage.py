"""Makes JSON of a shape that no one planned for."""

from hypothesis import strategies as st

ODD = [None, 7, -1, 10**30, 1.5, float("-inf"), True, "", "x\n\udce9", [], [None], [{}], {}, {"type": []}]


def damage(value, data):
    """`value` with one part, somewhere in it, replaced or removed."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    if not keys or data.draw(st.integers(0, 7)) == 7:
        return data.draw(st.sampled_from(ODD))
    key = data.draw(st.sampled_from(keys))
    if data.draw(st.integers(0, 7)) == 7:
        del value[key]
    else:
        value[key] = damage(value[key], data)
    return value
