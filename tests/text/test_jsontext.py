"""Whichever library does the work, JSON is read and written as the standard one does it."""

import datetime
import json
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from registry.policy.text.jsontext import (
    MAX_DEPTH,
    SURROGATE,
    TooDeep,
    dumps,
    encoded,
    is_longer_than,
    lenient_dumps,
    loads,
    searchable,
    storable,
)
from tests.support.strategies import quick

texts = st.text(st.characters() | st.sampled_from('\0\x1f\x7f"\\/\u2028\ud800\udfff'), max_size=12)
numbers = st.integers() | st.integers(-(10**30), 10**30) | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)


def plain(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


@quick
@given(values)
def test_a_value_is_written_to_the_byte_as_the_standard_library_writes_it(value):
    expected = SURROGATE.sub(lambda it: f"\\u{ord(it[0]):04x}", plain(value))
    assert (dumps(value), encoded(value), lenient_dumps(value)) == (expected, expected.encode(), plain(value))


@quick
@given(values, st.sampled_from([None, 1]))
def test_a_text_is_read_as_the_standard_library_reads_it(value, indent):
    for text in (json.dumps(value, indent=indent), dumps(value)):
        assert repr(loads(text)) == repr(loads(text.encode())) == repr(json.loads(text))


def test_no_number_changes_on_its_way_through():
    dice = random.Random(1)
    written = ["-0", "-0.0", "0e0", "1E2", "1e-400", "1e16", "0.0001", "0.00001", "9007199254740993", "1" + "0" * 400]
    written += [str(sign * 2**bits + step) for sign in (1, -1) for bits in (63, 64) for step in (-1, 0, 1)]
    for _ in range(3000):
        whole = dice.randrange(10 ** dice.randrange(1, 24))
        written += [
            str(whole),
            f"-{whole}",
            f"{whole}.{dice.randrange(10**25)}",
            f"{whole}e{dice.randrange(-340, 280)}",
        ]
        written += [repr(dice.random() * 10 ** dice.randrange(-6, 18))]
        written += [repr(struct.unpack("d", struct.pack("Q", dice.randrange(0x7FF0 << 48)))[0])]
    for text in written:
        assert dumps(loads(f"[{text}]")) == plain(json.loads(f"[{text}]")), text


def test_a_damaged_text_is_refused_exactly_when_the_standard_library_refuses_it():
    def outcome(read, data):
        try:
            return plain(read(data))
        except ValueError:
            return None

    dice = random.Random(2)
    whole = '{"a":[1,-2.5,true,null,"é\\u00e9\\ud83d\\ude00\\n"],"b":{"c":10},"a":0.5, "d":"\\ud83d\\ude00"}'.encode()
    for _ in range(5000):
        data = bytearray(whole)
        for _ in range(dice.randrange(1, 3)):
            at = dice.randrange(len(data))
            data[at : at + dice.randrange(2)] = dice.choice([b"", *(bytes([it]) for it in b'\0\t\x0c "\\,:0.-+]}\xff')])
        assert outcome(loads, bytes(data)) == outcome(lambda it: json.loads(it.decode()), data), data


@pytest.mark.parametrize("text", ["NaN", "[Infinity]", "[1e999]", b'"\xed\xa0\x80"', "\ufeff{}", "{} {}", "9" * 5000])
def test_what_json_cannot_carry_is_not_read(text):
    with pytest.raises(ValueError):
        loads(text)


@pytest.mark.parametrize("value", [float("nan"), float("inf"), {1}, b"x", datetime.date(2026, 1, 1)])
def test_what_json_cannot_carry_is_not_written_as_something_else(value):
    with pytest.raises((ValueError, TypeError)):
        dumps({"a": [value]})


def test_names_that_are_not_strings_are_written_as_strings():
    for name in (1, 1.5, 1e22, True, None):
        assert dumps({name: 0}) == plain({name: 0})


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_nesting_is_read_up_to_the_limit_and_no_further(opening, closing):
    assert loads(opening * MAX_DEPTH + '"[[[["' + closing * MAX_DEPTH)
    for depth in (MAX_DEPTH, 100_000):
        with pytest.raises(TooDeep):
            loads(opening * depth + "[]" + closing * depth)


@quick
@given(texts, texts, values)
def test_a_string_can_be_found_in_whatever_holds_it(part, before, beside):
    assert searchable(part)[1:-1] in searchable([beside, {"a": before + part}])


@quick
@given(texts)
def test_storable_text_lacks_only_nul_and_surrogates(text):
    assert storable(text) == SURROGATE.sub("\ufffd", text).replace("\0", "\ufffd")


@pytest.mark.parametrize("value", ["x" * 2000, {"x" * 2000: 1}, [[0] * 1000], {"a": [{"b": "x" * 200}] * 10}])
def test_length_is_noticed_wherever_it_lies(value):
    assert is_longer_than(value, 1000) and not is_longer_than(value, 20_000)
