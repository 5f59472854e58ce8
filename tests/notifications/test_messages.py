import json
import re
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from registry.policy.notifications.messages import Message, signed_headers

LINK = "https://tools.example.com/approvals/1/"
tricks = ["<!channel>", "@here", "```", "`", "\r\nBcc: x", "\n", "https://example.org", "=?utf-8?q?a?=", "\u202e", "é"]
texts = st.lists(st.sampled_from(tricks) | st.text(max_size=3), max_size=6).map("".join)


def test_the_signature_matches_the_example_of_standard_webhooks():
    headers = signed_headers(
        secret="whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
        message_id="msg_p5jXN8AQM9LWM0D4loKWxJek",
        timestamp=1614265330,
        body=b'{"test": 2432232314}',
    )
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


@settings(derandomize=True, max_examples=150, deadline=None)
@given(texts, texts)
def test_an_agents_words_stay_text_in_every_format(title, text):
    message = Message("run.escalated", title, text, LINK, {}, datetime(2026, 1, 1, tzinfo=UTC))
    assert json.loads(message.webhook_body)["text"] == text

    slack = json.loads(message.slack_body)["text"].removesuffix(f"<{LINK}|Open in Toolweir>")
    assert slack.count("`") == 8
    assert not re.search(r"[<>\u202e]|@\w|://", slack)

    assert not re.search(r"[\r\n\u202e]|=\?", message.subject)
    *quoted, _, link, _, _ = message.mail_body.splitlines()
    assert all(line.startswith(">") for line in quoted)
    assert link.endswith(LINK)
