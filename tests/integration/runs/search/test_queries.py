"""Search permissions, matching and filters."""

from runsite.accounts.models import AuditEntry, Role
from tests.support.mocks.http_server import ErrorReply, Reply, call_tool
from tests.support.scenarios.search import search_locations
from tests.support.waiting import wait_until


def test_results_are_limited_to_what_user_may_view(tenant):
    run = tenant.run_agent(
        call_tool("echo", "Quokka next.", text="A quokka."), Reply("The quokka is found."), goal="Find a Quokka"
    )
    tenant.owner.send_message(run.conversation, "My own quokka?").wait_until_ended()
    wait_until(lambda: len(search_locations(tenant.owner, "quokka")) == 6)
    member = tenant.create_user()
    admin = tenant.create_user(Role.ADMIN)
    assert search_locations(tenant.owner, "quokka") == [
        "Message",
        "Message",
        "Answer",
        "Card 1, echo",
        "Card 1",
        "Goal",
    ]
    assert search_locations(tenant.create_non_member(), "quokka") == []
    assert search_locations(member, "quokka") == ["Answer", "Card 1, echo", "Card 1", "Goal"]
    assert not AuditEntry.objects.filter(project=tenant.project).exists()
    assert search_locations(admin, "quokka") == ["Answer", "Card 1, echo", "Card 1", "Goal"]
    assert AuditEntry.objects.get(project=tenant.project).user == admin.user
    tenant.owner.request_json(f"conversations/{run.conversation}/", "PATCH", shared=True)
    assert search_locations(member, "own quokka") == ["Message"]


def test_without_full_steps_permission_only_card_text_is_matched(tenant):
    filler = "filler " * 1000
    tenant.run_agent(call_tool("echo", f"Planned {filler} dingo", text=f"Echoed {filler} dingo"), Reply("Done."))
    wait_until(lambda: len(search_locations(tenant.owner, "dingo")) == 2)
    viewer = tenant.create_user(Role.VIEWER)
    locations = [search_locations(viewer, query) for query in ("planned", "echoed", "dingo", "echoed ding")]
    assert locations == [
        ["Card 1"],
        ["Card 1, echo"],
        [],
        [],
    ]


def test_matching_ignores_case_accents_and_query_syntax_and_skips_api_keys(tenant):
    key = "sk-" + "k" * 40
    tenant.run_agent(Reply(f"Done with {key}."), goal="Der CAFÉ in 東京都: it's a/b_c & (more) \\ x@y.example")
    wait_until(lambda: search_locations(tenant.owner, "done"))
    for query in ("cafe", "Café der", "東京", "it's", "b_c", "& (more) !", "exam", "x@y.example\\"):
        assert search_locations(tenant.owner, query) == ["Goal"], query
    assert [search_locations(tenant.owner, query) for query in ("cafe tea", "'&|!", "k" * 40)] == [[], [], []]


def test_filters_narrow_results_and_pagination_is_complete(tenant):
    calculator_calls = [call_tool("calculator", expression=f"{index} + 777777") for index in range(22)]
    long_run = tenant.run_agent(*calculator_calls, Reply("Done."), goal="Wombat")
    failed_run = tenant.run_agent(ErrorReply(400), goal="Wombat")
    wait_until(
        lambda: (
            len(tenant.owner.get_all("search/?q=777777")) == 22 and len(search_locations(tenant.owner, "wombat")) == 2
        )
    )
    day = long_run.created_at[:10]
    for filters, expected_runs in (
        ({"agent": long_run.agent}, [long_run]),
        ({"status": "failed"}, [failed_run]),
        ({"tool": "calculator"}, [long_run]),
        ({"owner": "nobody"}, []),
        ({"least": "0.001"}, [long_run]),
        ({"most": "0"}, [failed_run]),
        ({"since": day, "owner": long_run.owner}, [failed_run, long_run]),
        ({"until": "2020-01-01"}, []),
    ):
        for query_params in ({"q": "wombat"}, {}):
            matches = tenant.owner.get("search/", params=query_params | filters).json()["results"]
            assert {match["run"] for match in matches} == {run.ref for run in expected_runs}, filters
