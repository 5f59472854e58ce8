from hypothesis import given, settings
from hypothesis import strategies as st

from registry.upstreams.net.events import EventParser

LINES = [
    b"\xef\xbb\xbfevent: endpoint",
    b"data:/a",
    b"",
    b": ping",
    b"",
    b"id: 7",
    b"data: {",
    b"data:  }",
    b"",
    b"data: cut",
]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from([b"\n", b"\r\n", b"\r"]), st.sets(st.integers(1, 70)))
def test_events_do_not_depend_on_line_endings_or_on_where_chunks_end(ending, cuts):
    stream, parser, edges = ending.join(LINES), EventParser(), sorted(cuts)
    chunks = [stream[start:end] for start, end in zip([0, *edges], [*edges, None], strict=True)]
    assert [event for chunk in chunks for event in parser.feed(chunk)] == [(b"endpoint", b"/a"), (b"message", b"{\n }")]
    assert parser.last_id == "7"
