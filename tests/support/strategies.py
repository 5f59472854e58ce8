"""Generated values for the tests of pure rules. They are seeded, so a failure repeats."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

quick = settings(max_examples=80, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
NAMES = st.sampled_from("abcd")


def json_values(texts=None, leaves=12):
    scalars = st.none() | st.booleans() | st.integers(-5, 5) | (st.text(max_size=8) if texts is None else texts)
    return st.recursive(
        scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(NAMES, inner), max_leaves=leaves
    )
