import pytest

from shims.json import measuring

STRINGS = [b'""', b'"[[["', b'"]]]"', b'"\\"["', b'"\\\\"']


@pytest.mark.parametrize("string", STRINGS)
@pytest.mark.parametrize("block", range(1, 8))
def test_brackets_in_strings_do_not_count_wherever_a_block_ends(monkeypatch, string, block):
    monkeypatch.setattr(measuring, "_BLOCK", block)
    data = b"[%b,%b," % (string, string) * 9 + b"0" + b"]" * 9
    assert (measuring.deeper_than(8, data), measuring.deeper_than(9, data)) == (True, False)
    assert measuring.measure(data, 100) == (27, 9)
