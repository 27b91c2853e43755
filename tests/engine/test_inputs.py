from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from lowbow.engine import inputs
from lowbow.engine.inputs import Needs, Spelling
from lowbow.storage.parts import Part
from lowbow.storage.records import spell


@dataclass(frozen=True)
class Pair:
    second: object
    first: object
    first_too: object = None
    aside: object = field(default=None, compare=False)


def part(number):
    return Part(Path("store"), "test", f"key-{number}")


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.builds(part, st.integers())
VALUES = st.recursive(
    LEAVES,
    lambda x: (
        st.lists(x, max_size=3)
        | st.tuples(x, x)
        | st.dictionaries(st.text(max_size=2), x, max_size=2)
        | st.builds(Pair, x, x, x, x)
    ),
    max_leaves=8,
)


@given(st.lists(VALUES, max_size=3))
def test_shared_inputs_are_spelled_as_each_would_be_alone(values):
    spelling = Spelling()
    for value in [*values, values, Pair(values, values[::-1])]:
        assert spelling.of([value, value]) == spell([value, value])


def test_an_input_that_is_gone_does_not_answer_for_a_new_one():
    spelling = Spelling()
    assert [spelling.of([Pair(x, x)]) for x in range(100)] == [spell([Pair(x, x)]) for x in range(100)]


def test_parts_are_found_in_order_at_any_depth_and_again_in_a_shared_input():
    many = [part(x) for x in range(10, 11 + inputs.MOST_PARTS)]
    short, long = Pair(part(1), [("text", part(2))], aside=part(3)), Pair(many, None)
    needs = Needs()
    assert list(needs.among([part(0), short, 7, part(1)]).values()) == [part(x) for x in range(4)]
    assert list(needs.among([long, [short]]).values()) == [*many, part(1), part(2), part(3)]
    assert list(needs.among([short]).values()) == [part(1), part(2), part(3)]
    assert list(needs.among([Pair(long, part(4))]).values()) == [*many, part(4)]
