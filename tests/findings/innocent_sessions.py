"""Sessions that waste nothing, though many look as if they do. The data is made up, and they are model-labelled."""

from tests.findings.scripts import script

TOPICS = ["login", "export", "billing", "search", "upload", "webhooks", "caching", "alerts", "themes", "backups"]


def issues(first, count):
    return [{"number": n, "title": f"Sample {TOPICS[n % 10]} bug"} for n in range(first, first + count)]


@script()
def three_pages_to_the_end(s):
    s.tool("list_issues", label="string", page="integer")
    for page, count in enumerate([30, 30, 11]):
        s.call("list_issues", {"label": "bug", "page": page + 1}, issues(100 + page * 30, count))


@script()
def full_pages_until_the_channel_is_found(s):
    s.tool("list_channels", cursor="string")
    s.tool("post_message", writes=True, channel="string", text="string")
    for page in range(4):
        rows = [{"id": f"C0SAMPLE{page}{n:02}", "name": f"sample-room-{page}-{n}"} for n in range(20)]
        answer = {"channels": rows, "response_metadata": {"next_cursor": f"c2FtcGxl{page + 1}"}}
        s.call("list_channels", {"cursor": f"c2FtcGxl{page}"} if page else {}, answer)
    s.call("post_message", {"channel": "C0SAMPLE304", "text": "The release is out."}, {"ok": True})


@script()
def polling_one_run_from_a_list(s):
    s.tool("list_workflow_runs", branch="string")
    s.tool("get_workflow_run", run_id="integer")
    rows = [{"id": 77120 - n, "status": "completed" if n else "queued"} for n in range(8)]
    s.call("list_workflow_runs", {"branch": "main"}, {"total_count": 8, "workflow_runs": rows})
    for status in ["queued"] * 2 + ["in_progress"] * 7 + ["completed"]:
        s.call("get_workflow_run", {"run_id": 77120}, {"id": 77120, "status": status})


@script()
def polling_several_exports_just_started(s):
    s.tool("start_export", writes=True, table="string")
    s.tool("get_export", job_id="string")
    for n in range(6):
        s.call("start_export", {"table": TOPICS[n]}, {"job_id": f"job-sample-{n}"}, structured=True)
    for turn in range(3):
        for n in range(6):
            if turn <= n % 3:
                state = "done" if turn == n % 3 else "running"
                s.call("get_export", {"job_id": f"job-sample-{n}"}, {"state": state}, structured=True)


@script()
def following_a_log_by_its_token(s):
    s.tool("get_log_events", stream="string", nextToken="string")
    for turn, count in enumerate([12, 3, 0, 0, 7, 1, 0, 4, 2]):
        rows = [{"timestamp": 1741000000 + turn * 30 + n, "message": f"Deploy step {turn}.{n}"} for n in range(count)]
        arguments = {"stream": "sample-deploy"} | ({"nextToken": f"f/sample{turn}"} if turn else {})
        s.call("get_log_events", arguments, {"events": rows, "nextForwardToken": f"f/sample{turn + 1}"})


@script()
def following_console_output_by_offset(s):
    s.tool("get_console", build="integer", offset="integer")
    offset = 0
    for turn in range(8):
        text = f"Compiling sample module {turn}\n" * (turn % 3 + 1)
        answer = {"text": text, "next_offset": offset + len(text), "building": turn < 7}
        s.call("get_console", {"build": 318, "offset": offset}, answer, structured=True)
        offset += len(text)


@script()
def watching_a_rollout_of_ten_pods(s):
    s.tool("pods_list", namespace="string")
    for ready in (0, 2, 3, 6, 6, 9, 10):
        rows = [{"name": f"sample-web-{n}", "phase": "Running" if n < ready else "Pending"} for n in range(10)]
        s.call("pods_list", {"namespace": "shop"}, {"items": rows})


@script()
def closing_every_stale_issue(s):
    s.tool("list_issues", label="string")
    s.tool("update_issue", writes=True, issue_number="integer", state=["open", "closed"])
    s.call("list_issues", {"label": "stale"}, rows := issues(240, 12))
    for row in rows:
        s.call("update_issue", {"issue_number": row["number"], "state": "closed"}, row | {"state": "closed"})


@script()
def two_writes_for_each_draft_invoice(s):
    s.tool("list_invoices", status="string")
    s.tool("finalize_invoice", writes=True, invoice="string")
    s.tool("send_invoice", writes=True, invoice="string")
    rows = [{"id": f"in_sample{n}", "amount_due": 400 * n} for n in range(1, 8)]
    s.call("list_invoices", {"status": "draft"}, {"data": rows, "has_more": False}, structured=True)
    for row in rows:
        for name in ("finalize_invoice", "send_invoice"):
            s.call(name, {"invoice": row["id"]}, row | {"status": "open"}, structured=True)


@script()
def given_ticket_ids_that_coincide_with_label_ids(s):
    s.tool("list_labels")
    s.tool("get_ticket", id="integer")
    s.call("list_labels", {}, [{"id": n + 1, "name": topic, "color": "#888888"} for n, topic in enumerate(TOPICS)])
    for n in (7, 2, 9, 4, 3, 10):
        s.call("get_ticket", {"id": n}, {"id": n, "subject": f"Sample printer fault {n}", "status": "open"})


@script()
def given_issue_numbers_that_coincide_with_milestone_numbers(s):
    s.tool("list_milestones", repo="string")
    s.tool("get_issue", repo="string", issue_number="integer")
    s.call("list_milestones", {"repo": "shop"}, [{"number": n, "title": f"v1.{n}"} for n in range(1, 15)])
    for n in (3, 5, 8, 12, 13, 21):
        s.call("get_issue", {"repo": "shop", "issue_number": n}, issues(n, 1)[0])


@script()
def given_keys_read_before_a_search_that_holds_them(s):
    s.tool("jira_get_issue", key="string")
    s.tool("jira_search", jql="string")
    for n in (14, 19, 22, 23, 31, 36):
        s.call("jira_get_issue", {"key": f"SAMP-{n}"}, {"key": f"SAMP-{n}", "fields": {"status": "Done"}})
    rows = [{"key": f"SAMP-{n}"} for n in range(14, 37)]
    s.call("jira_search", {"jql": "fixVersion = 2.4"}, {"total": 23, "issues": rows})


@script()
def opening_three_rows_of_a_list(s):
    s.tool("search_issues", q="string")
    s.tool("get_issue", issue_number="integer")
    s.tool("get_issue_comments", issue_number="integer")
    s.call("search_issues", {"q": "timeout"}, {"total_count": 17, "items": (rows := issues(500, 17))})
    for row in (rows[0], rows[4], rows[9]):
        s.call("get_issue", {"issue_number": row["number"]}, row | {"body": "It times out after a minute."})
        s.call("get_issue_comments", {"issue_number": row["number"]}, [{"user": "sample-bo", "body": "Same here."}])


@script()
def climbing_from_a_page_to_its_root(s):
    s.tool("get_page", page_id="string")
    for n in range(6, 0, -1):
        parent = f"page-sample-{n - 1}" if n > 1 else None
        s.call("get_page", {"page_id": f"page-sample-{n}"}, {"id": f"page-sample-{n}", "parent": parent})


@script()
def looking_up_a_colleague(s):
    s.tool("search_users", query="string")
    s.tool("list_tasks", assignee="string")
    s.call("search_users", {"query": "kimura"}, [{"id": "usr_sample9", "email": "sample-kimura@example.com"}])
    s.call("list_tasks", {"assignee": "usr_sample9"}, {"tasks": issues(40, 4)})


@script()
def picking_a_colleague_from_a_list_that_holds_the_caller(s):
    s.tool("list_users")
    s.tool("list_shifts", user_id="integer")
    rows = [{"id": 810 + n, "username": f"sample-{name}"} for n, name in enumerate(["ada", "kim", "bo", "cy"])]
    s.call("list_users", {}, {"users": rows}, structured=True)
    s.call("list_shifts", {"user_id": 812}, {"shifts": [{"start": "2025-03-10", "end": "2025-03-17"}]})


@script()
def reading_an_issue_that_the_caller_wrote(s):
    s.tool("get_issue", issue_number="integer")
    s.tool("get_issue_comments", issue_number="integer")
    s.call("get_issue", {"issue_number": 618}, issues(618, 1)[0] | {"user": {"login": "sample-kim", "id": 58321}})
    s.call("get_issue_comments", {"issue_number": 618}, [{"user": {"login": "sample-ada"}, "body": "Fixed."}])


@script()
def capped_searches_that_state_their_total(s):
    s.tool("search_issues", q="string")
    for n, (query, total) in enumerate([("crash", 212), ("crash on upload", 64), ("out of memory", 37)]):
        s.call("search_issues", {"q": query}, {"total_count": total, "items": issues(n * 100 + 1, 25)})


@script()
def capped_searches_with_a_nested_sign_of_more(s):
    s.tool("linear_search", term="string")
    for n, term in enumerate(["sso", "rate limit", "dark mode"]):
        found = {"nodes": issues(n * 70 + 1, 50), "pageInfo": {"hasNextPage": True, "endCursor": f"sample{n}"}}
        s.call("linear_search", {"term": term}, {"data": {"searchIssues": found}}, structured=True)


@script()
def searches_as_long_as_the_limit_asked(s):
    s.tool("search_docs", query="string", top_k="integer")
    for n, query in enumerate(["rotate a key", "key expiry", "audit log retention", "single sign-on setup"]):
        rows = [{"url": f"https://example.com/docs/{n}/{k}", "score": 90 - k} for k in range(10)]
        s.call("search_docs", {"query": query, "top_k": 10}, {"results": rows})


@script()
def different_searches_while_debugging(s):
    s.tool("search_code", repo="string", q="string")
    for query, count in [("retry", 23), ("RetryPolicy", 6), ("max_attempts", 4), ("backoff(", 0), ("jitter", 2)]:
        rows = [{"path": f"src/{TOPICS[n % 10]}.py", "line": n * 7 + len(query)} for n in range(count)]
        s.call("search_code", {"repo": "shop", "q": query}, rows)


@script()
def retries_after_transient_errors(s):
    s.tool("run_report", report="string")
    for message in ["429 Too Many Requests: retry after 2 seconds"] * 3 + ["503 Service Unavailable"] * 3:
        s.call("run_report", {"report": "sample-revenue"}, message, error=True)
    s.call("run_report", {"report": "sample-revenue"}, {"revenue": 18400, "currency": "EUR"})


@script()
def different_mistakes_each_put_right_at_once(s):
    s.tool("create_event", writes=True, summary="string", start="string", room="string")
    event = {"summary": "Sample review", "start": "2025-03-04T09:00:00Z"}
    s.call("create_event", event | {"start": "tomorrow"}, "Invalid value for start: not RFC 3339", error=True)
    s.call("create_event", event, "Missing required parameter: room", error=True)
    s.call("create_event", event | {"room": "sample-1"}, "The room is already booked.", error=True)
    s.call("create_event", event | {"room": "sample-2"}, {"id": "evt-sample", "status": "confirmed"})


@script()
def creating_labels_that_are_not_there_yet(s):
    s.tool("get_label", repo="string", name="string")
    s.tool("create_label", writes=True, repo="string", name="string")
    for name in TOPICS[:3]:
        s.call("get_label", {"repo": "shop", "name": name}, "404 Not Found", error=True)
        s.call("create_label", {"repo": "shop", "name": name}, {"name": name, "color": "ededed"})


@script()
def comparing_two_statuses(s):
    s.tool("list_tasks", status=["backlog", "todo", "doing", "review", "done"])
    s.call("list_tasks", {"status": "doing"}, issues(20, 7), structured=True)
    s.call("list_tasks", {"status": "review"}, issues(60, 3), structured=True)


@script()
def reading_one_long_but_reasonable_file(s):
    s.tool("get_file_contents", path="string")
    text = "\n".join(f"- Version 1.{n} improves sample {TOPICS[n % 10]}." for n in range(350))
    s.call("get_file_contents", {"path": "CHANGELOG.md"}, text)
