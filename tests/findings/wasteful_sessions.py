"""Sessions that waste calls or tokens. The data is made up, and the sessions are model-labelled."""

from tests.findings.scripts import script

LOGINS = [f"sample-{name}" for name in ("ada", "bo", "cy", "kim", "dee", "eli", "fay", "gus")]
TOPICS = ["login", "export", "billing", "search", "upload", "webhooks", "caching", "alerts", "themes", "backups"]


def title(n):
    return f"Sample {TOPICS[n % 10]} {('bug', 'request', 'question')[n % 3]}"


def uuid(n):
    return f"{n * 2654435761 % 16**8:08x}-5a3e-4000-8000-{n * 982451653 % 16**12:012x}"


@script("n_plus_one")
def pull_requests_then_the_size_of_each(s):
    s.tool("list_pull_requests", owner="string", repo="string", state=["open", "closed"])
    s.tool("get_pull_request", owner="string", repo="string", pullNumber="integer")
    repo = {"owner": "sample-org", "repo": "shop"}
    rows = [{"id": 880000 + n * 7, "number": n, "title": title(n)} for n in (431, 428, 427, 419, 412, 398, 377)]
    s.call("list_pull_requests", repo | {"state": "open"}, rows)
    for row in rows:
        s.call("get_pull_request", repo | {"pullNumber": row["number"]}, row | {"additions": row["number"] % 90})


@script("n_plus_one")
def two_pages_of_jira_keys_then_each_issue(s):
    s.tool("jira_search", jql="string", startAt="integer")
    s.tool("jira_get_issue", issueIdOrKey="string", fields="string")
    rows = [{"id": str(10400 + n), "key": f"SAMP-{n}", "fields": {"summary": title(n)}} for n in range(61, 97, 3)]
    for at in (0, 8):
        s.call("jira_search", {"jql": "sprint = 14", "startAt": at}, {"total": 12, "issues": rows[at : at + 8]})
    for row in rows:
        s.call("jira_get_issue", {"issueIdOrKey": row["key"], "fields": "*all"}, row | {"timeSpent": "3h"})


@script("n_plus_one")
def graphql_edges_then_each_node_in_parallel(s):
    s.tool("linear_issues", team="string")
    s.tool("linear_issue", id="string")
    nodes = [{"id": uuid(n), "identifier": f"ENG-{n}", "title": title(n)} for n in range(210, 218)]
    issues = {"edges": [{"node": node} for node in nodes], "pageInfo": {"hasNextPage": False}}
    s.call("linear_issues", {"team": "ENG"}, {"data": {"issues": issues}}, structured=True)
    for n in (3, 0, 6, 1, 7, 2, 5, 4):
        s.call("linear_issue", {"id": nodes[n]["id"]}, {"data": {"issue": nodes[n] | {"estimate": n}}}, structured=True)


@script("n_plus_one")
def invoices_then_the_customer_of_each(s):
    s.tool("list_invoices", status=["open", "paid", "void"])
    s.tool("retrieve_customer", id="string")
    rows = [{"id": f"in_sample{n}", "customer": f"cus_sample{n * 3 % 7}", "amount_due": 950 * n} for n in range(1, 12)]
    s.call("list_invoices", {"status": "open"}, {"object": "list", "data": rows, "has_more": False})
    for key in dict.fromkeys(row["customer"] for row in rows):
        s.call("retrieve_customer", {"id": key}, {"id": key, "object": "customer", "email": f"{key}@example.com"})


@script("n_plus_one")
def numeric_ticket_ids_sent_back_as_strings(s):
    s.tool("list_tickets", view="string")
    s.tool("get_ticket", ticket_id="string")
    rows = [{"id": 35400 + n * 13, "subject": title(n)} for n in range(6)]
    s.call("list_tickets", {"view": "unsolved"}, {"tickets": rows, "next_page": None}, structured=True)
    for row in rows:
        s.call("get_ticket", {"ticket_id": str(row["id"])}, {"ticket": row | {"priority": "high"}}, structured=True)


@script("n_plus_one")
def pods_by_nested_name_with_two_gone(s):
    s.tool("pods_list", namespace="string")
    s.tool("pods_get", namespace="string", name="string")
    rows = [{"metadata": {"name": f"sample-web-{uuid(n)[:5]}", "namespace": "shop"}} for n in range(1, 10)]
    s.call("pods_list", {"namespace": "shop"}, {"kind": "PodList", "items": rows})
    for n, row in enumerate(rows):
        gone = n in (2, 6)
        answer = f'pods "{row["metadata"]["name"]}" not found' if gone else row | {"status": {"restartCount": n}}
        s.call("pods_get", row["metadata"], answer, error=gone)


@script("n_plus_one")
def bare_member_ids_then_each_profile(s):
    s.tool("conversations_members", channel="string")
    s.tool("users_info", user="string")
    members = [f"U0SAMPLE{n}" for n in range(8)]
    s.call("conversations_members", {"channel": "C0SAMPLE"}, {"ok": True, "members": members})
    for key, login in zip(members, LOGINS, strict=True):
        s.call("users_info", {"user": key}, {"ok": True, "user": {"id": key, "name": login, "tz": "Europe/Oslo"}})


@script("n_plus_one")
def notion_pages_read_with_other_calls_between(s):
    s.tool("query_database", database_id="string")
    s.tool("get_block_children", block_id="string")
    s.tool("search_messages", query="string")
    rows = [{"object": "page", "id": uuid(n), "properties": {"Name": title(n)}} for n in range(30, 37)]
    s.call("query_database", {"database_id": uuid(9)}, {"results": rows, "has_more": False})
    for n, row in enumerate(rows):
        s.call("get_block_children", {"block_id": row["id"]}, {"results": [{"id": uuid(90 + n), "text": title(n)}]})
        if n % 3 == 1:
            s.call("search_messages", {"query": f"{TOPICS[n]} decision"}, "No messages matched.")


@script("n_plus_one")
def only_the_late_stage_deals_of_a_long_list(s):
    s.tool("list_deals", pipeline="string")
    s.tool("read_deal", recordId="string")
    rows = [{"id": str(7100450 + n * 31), "stage": "demo" if n % 5 else "contract"} for n in range(34)]
    s.call("list_deals", {"pipeline": "default"}, rows, structured=True)
    for row in rows[::5]:
        s.call("read_deal", {"recordId": row["id"]}, row | {"amount": 1200, "owner": "sample-bo"}, structured=True)


@script("n_plus_one")
def small_project_ids_then_a_sublist_of_each(s):
    s.tool("list_projects")
    s.tool("list_milestones", project="integer")
    s.call("list_projects", {}, [{"id": n, "name": f"sample-{TOPICS[n]}"} for n in range(1, 7)])
    for n in range(1, 7):
        s.call("list_milestones", {"project": n}, [{"id": n * 10 + k, "title": f"v{n}.{k}"} for k in range(n % 4)])


@script("n_plus_one")
def commits_then_two_reads_for_each(s):
    s.tool("list_commits", branch="string")
    s.tool("get_commit", sha="string")
    s.tool("get_combined_status", ref="string")
    rows = [{"sha": uuid(n).replace("-", "") + "5a3e0000", "commit": {"message": title(n)}} for n in range(1, 6)]
    s.call("list_commits", {"branch": "release"}, rows)
    for row in rows:
        s.call("get_commit", {"sha": row["sha"]}, row | {"files": [{"filename": "app.py", "changes": 4}]})
        s.call("get_combined_status", {"ref": row["sha"]}, {"state": "success", "total_count": 3})


@script("n_plus_one")
def repositories_then_a_release_by_two_fields(s):
    s.tool("search_repositories", q="string")
    s.tool("get_latest_release", owner="string", repo="string")
    rows = [{"id": 5100 + n, "name": f"{TOPICS[n]}-sdk", "owner": {"login": LOGINS[n % 3]}} for n in range(7)]
    s.call("search_repositories", {"q": "topic:sample-sdk"}, {"total_count": 7, "items": rows})
    for n, row in enumerate(rows):
        s.call("get_latest_release", {"owner": row["owner"]["login"], "repo": row["name"]}, {"tag_name": f"v2.{n}.0"})


@script("n_plus_one")
def mail_ids_then_each_message_as_prose(s):
    s.tool("list_messages", q="string")
    s.tool("read_message", messageId="string", format=["full", "minimal"])
    rows = [{"id": f"18f{uuid(n)[:8]}", "threadId": f"18f{uuid(n - n % 2)[:8]}"} for n in range(2, 16)]
    s.call("list_messages", {"q": "is:unread"}, {"messages": rows, "resultSizeEstimate": 14})
    for n, row in enumerate(rows):
        s.call("read_message", {"messageId": row["id"], "format": "full"}, f"From: {LOGINS[n % 3]}\n\n{title(n)}")


@script("n_plus_one")
def events_then_each_organiser_by_email(s):
    s.tool("list_events", day="string")
    s.tool("get_contact", address="string")
    rows = [{"id": f"evt{n}", "organizer": {"email": f"sample-guest{n}@example.com"}} for n in range(6)]
    s.call("list_events", {"day": "2025-03-04"}, {"kind": "calendar#events", "items": rows}, structured=True)
    for row in reversed(rows):
        s.call("get_contact", {"address": row["organizer"]["email"]}, row["organizer"] | {"company": "Sample Ltd"})


@script("n_plus_one")
def markdown_list_then_each_incident(s):
    s.tool("find_incidents", service="string")
    s.tool("incident_details", incident="string")
    numbers = (904, 911, 917, 930, 931, 948)
    s.call("find_incidents", {"service": "shop"}, "\n".join(f"- **INC-{n}**: {title(n)}" for n in numbers))
    for n in numbers:
        s.call("incident_details", {"incident": f"INC-{n}"}, f"# INC-{n}\n{title(n)}\nResolved in {n % 50} minutes.")


@script("missing_filter")
def every_numbered_page_until_an_empty_one(s):
    s.tool("list_issues", repo="string", page="integer", per_page="integer")
    rows = [{"number": n, "title": title(n), "milestone": f"v{n % 9}"} for n in range(201, 0, -1)]
    for n in range(8):
        s.call("list_issues", {"repo": "shop", "page": n + 1, "per_page": 30}, rows[n * 30 : n * 30 + 30])


@script("missing_filter")
def every_offset_of_the_contacts(s):
    s.tool("list_contacts", offset="integer")
    rows = [{"id": 4000 + n, "name": f"Sample Contact {n}", "country": ("NO", "PT", "JP")[n % 3]} for n in range(137)]
    for at in range(0, 137, 25):
        s.call("list_contacts", {"offset": at} if at else {}, {"total": 137, "contacts": rows[at : at + 25]})


@script("missing_filter")
def every_cursor_of_a_channel_history(s):
    s.tool("conversations_history", channel="string", cursor="string")
    for page in range(9):
        rows = [{"ts": f"{1741000000 - page * 900 - n}.000100", "text": title(n)} for n in range(20 - page // 8 * 7)]
        answer = {"messages": rows, "response_metadata": {"next_cursor": uuid(page + 1) if page < 8 else ""}}
        s.call("conversations_history", {"channel": "C0SAMPLE"} | ({"cursor": uuid(page)} if page else {}), answer)


@script("missing_filter")
def every_charge_by_starting_after(s):
    s.tool("list_charges", limit="integer", starting_after="string")
    rows = [{"id": f"ch_sample{uuid(n)[:8]}", "amount": 100 * n, "disputed": n % 29 == 0} for n in range(1, 75)]
    for at in range(0, 74, 10):
        arguments = {"limit": 10} | ({"starting_after": rows[at - 1]["id"]} if at else {})
        s.call("list_charges", arguments, {"data": rows[at : at + 10], "has_more": at < 70}, structured=True)


@script("missing_filter")
def the_same_list_once_for_each_status(s):
    statuses = ["backlog", "todo", "doing", "review", "blocked"]
    s.tool("list_tasks", required=["status"], board="string", status=statuses)
    for n, status in enumerate(statuses):
        rows = [{"id": f"T-{n * 20 + k}", "title": title(k), "status": status} for k in range(n * 5 % 7 + 2)]
        s.call("list_tasks", {"board": "sample", "status": status}, {"tasks": rows}, structured=True)


@script("missing_filter")
def the_same_list_once_for_each_region(s):
    s.tool("describe_instances", region="string", state="string")
    for n, region in enumerate(["us-east-1", "us-west-2", "eu-west-1", "eu-north-1", "ap-south-1", "sa-east-1"]):
        rows = [{"InstanceId": f"i-sample{n}{k}", "InstanceType": "t3.small"} for k in range((n + 3) % 5)]
        s.call("describe_instances", {"region": region, "state": "stopped"}, {"Instances": rows})


@script("unknown_caller")
def get_me_then_a_query_with_the_login(s):
    s.tool("get_me")
    s.tool("search_issues", q="string")
    s.call("get_me", {}, {"login": "sample-kim", "id": 58321, "name": "Kim Sample"})
    s.call("search_issues", {"q": "is:open assignee:sample-kim"}, {"total_count": 1, "items": [{"number": 41}]})


@script("unknown_caller")
def searching_for_ones_own_account_id(s):
    s.tool("lookup_account", query="string")
    s.tool("list_worklogs", accountId="string")
    me = {"accountId": uuid(77), "emailAddress": "sample-kim@example.com", "displayName": "Kim Sample"}
    s.call("lookup_account", {"query": "sample-kim@example.com"}, [me], structured=True)
    s.call("list_worklogs", {"accountId": uuid(77)}, [{"issue": "SAMP-4", "hours": 3}], structured=True)


@script("unknown_caller")
def finding_oneself_in_the_user_list(s):
    s.tool("list_users")
    s.tool("list_shifts", user_id="integer")
    s.call("list_users", {}, {"users": [{"id": 700 + n, "username": login} for n, login in enumerate(LOGINS)]})
    s.call("list_shifts", {"user_id": 703}, {"shifts": [{"start": "2025-03-10", "end": "2025-03-17"}]})


@script("silent_truncation")
def searches_that_all_stop_at_twenty(s):
    s.tool("search_articles", query="string")
    for n, query in enumerate(["refund", "refund policy", "chargeback", "return label"]):
        s.call("search_articles", {"query": query}, [{"id": n * 13 + k, "title": title(k)} for k in range(20)])


@script("silent_truncation")
def a_hundred_rows_whatever_the_limit_asked(s):
    s.tool("query_orders", since="string", limit="integer")
    for n, limit in enumerate([500, 500, 1000], 1):
        rows = [{"order": n * 1000 + k, "amount": k * 7 % 90} for k in range(100)]
        s.call("query_orders", {"since": f"2025-0{n}-01", "limit": limit}, {"orders": rows}, structured=True)


@script("confusion")
def issue_tool_tried_on_pull_requests(s):
    s.tool("get_issue", repo="string", issue_number="integer")
    s.tool("get_pull_request", repo="string", pull_number="integer")
    for n in (512, 547):
        s.call("get_issue", {"repo": "shop", "issue_number": n}, f"Could not resolve to an Issue: {n}", error=True)
        s.call("get_pull_request", {"repo": "shop", "pull_number": n}, {"number": n, "title": title(n)})


@script("confusion")
def file_reader_tried_on_a_native_document(s):
    s.tool("read_file", file_id="string")
    s.tool("read_document", file_id="string")
    s.call("read_file", {"file_id": uuid(5)}, "Only files with binary content can be downloaded.", error=True)
    s.call("read_document", {"file_id": uuid(5)}, "# Sample roadmap\nShip exports in spring.")


@script("argument_errors")
def dates_without_a_time_again_and_again(s):
    s.tool("free_busy", room="string", start="string")
    for n in (3, 4, 5):
        arguments = {"room": f"sample-room-{n}", "start": f"2025-03-0{n}"}
        s.call("free_busy", arguments, f"Invalid value for start: '2025-03-0{n}' is not RFC 3339", error=True)
        s.call("free_busy", arguments | {"start": f"2025-03-0{n}T09:00:00Z"}, {"free": n != 4})


@script("argument_errors")
def a_required_field_that_the_schema_calls_optional(s):
    s.tool("create_issue", writes=True, title="string", teamId="string")
    refusal = {"status": 422, "errors": [{"field": "teamId", "code": "missing_field"}]}
    for n in range(4):
        s.call("create_issue", {"title": title(n)}, refusal, error=True)
    for n in range(4):
        s.call("create_issue", {"title": title(n), "teamId": uuid(2)}, {"identifier": f"ENG-{300 + n}"})


@script("oversized_result")
def a_whole_build_log(s):
    s.tool("get_job_logs", job_id="integer")
    lines = [f"10:{n // 60:02}:{n % 60:02} tests/test_{TOPICS[n % 10]}.py::test_case_{n} PASSED" for n in range(3000)]
    s.call("get_job_logs", {"job_id": 99120}, "\n".join(lines))


@script("oversized_result", "n_plus_one")
def a_bloated_list_then_the_reviews_of_each(s):
    s.tool("list_merge_requests", project="string")
    s.tool("get_approvals", project="string", merge_request_iid="integer")
    body = " ".join(f"Step {n}: check the {title(n)}." for n in range(130))
    rows = [{"id": 66000 + n, "iid": n, "draft": n % 4 > 0, "description": body} for n in range(140, 168)]
    s.call("list_merge_requests", {"project": "shop"}, rows)
    for row in rows[::4]:
        s.call("get_approvals", {"project": "shop", "merge_request_iid": row["iid"]}, {"approved": row["iid"] > 150})
