from hypothesis import given, settings
from hypothesis import strategies as st

from registry.policy.config.entries import UpstreamPolicy
from registry.policy.upstreams.variables import conceal, expand, origin_of, referenced

seeded = settings(derandomize=True, max_examples=100, deadline=None)
secrets = st.text("abc:@=&$\\ 1", max_size=6).map(lambda text: f"SECRET{text}.")
# Names that differ only in case or punctuation compete for one variable.
headers = st.dictionaries(st.sampled_from(["A-B", "a_b", "A.B", "Query", "login", "1"]), secrets)


@seeded
@given(headers, secrets, secrets)
def test_concealing_hides_every_secret_and_expanding_restores_it(headers, login, query):
    url = f"https://{login}@example.com/mcp?{query}"
    hidden, values = conceal("9-up", UpstreamPolicy(url=url, headers=headers))
    assert "SECRET" not in hidden.model_dump_json()
    assert expand(hidden.url, values) == url
    assert {name: expand(text, values) for name, text in hidden.headers.items()} == headers
    assert conceal("9-up", hidden) == (hidden, {})


@seeded
@given(headers, headers)
def test_a_new_secret_never_overwrites_one_that_is_kept(first, second):
    stored, values = conceal("up", UpstreamPolicy(url="https://example.com", headers=first))
    edited, more = conceal("up", stored.model_copy(update={"headers": stored.headers | second}))
    assert {name: expand(text, values | more) for name, text in edited.headers.items()} == first | second
    assert {variable for _, variable in referenced(edited)} >= more.keys()


def test_an_origin_is_scheme_host_and_port():
    assert origin_of("HTTPS://user:pw@Example.com/a?b") == origin_of("https://example.com:443/other")
    urls = [
        "https://example.com",
        "http://example.com:443",
        "https://example.com:444",
        "https://example.com@example.org",
    ]
    assert len(set(map(origin_of, urls))) == len(urls)
