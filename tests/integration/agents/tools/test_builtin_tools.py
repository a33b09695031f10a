"""The built-in tools, called by a scripted model in a real run."""

import json
from xml.etree import ElementTree

import pytest

from agents.models import SearchService
from tests.support.mocks.http_server import MockServer, Reply, call_tool
from tests.support.scenarios.tools import BUILTIN_TOOLS
from tests.support.waiting import wait_until


def run_tool_calls(tenant, *calls, **options):
    run = tenant.run_agent(Reply(calls=list(calls)), Reply("Done."), tools=BUILTIN_TOOLS, **options)
    assert run.status == "completed", run.reason
    tenant.last_run = run
    return [step["output"] for step in run.get_steps("tool")]


def test_python_tool_evaluates_code_without_file_access(tenant, server):
    secret = server.data / "secret.key"
    printed, value, error, file, out_of_memory = run_tool_calls(
        tenant,
        ("python", {"code": "import math\nprint('hi')\nmath.factorial(5)"}),
        ("python", {"code": "{'total': sum(range(101))}"}),
        ("python", {"code": "print('before')\n1 / 0"}),
        ("python", {"code": f"open({str(secret)!r}).read()"}),
        ("python", {"code": "x = 'a' * 10**9\nlen(x)"}),
    )
    assert printed == {"result": "hi\n120"}
    assert value == {"result": {"total": 5050}}
    assert "ZeroDivisionError" in error["error"]
    assert "before" in error["error"]
    assert secret.read_text() not in file["error"]
    assert "Memory" in out_of_memory["error"]


def test_fetch_url_returns_readable_text(tenant, mock_server):
    article = "<p>" + "Les marées suivent la lune, deux fois par jour. " * 10 + "</p>"
    html = f"<html><head><meta charset=iso-8859-1><script>hidden()</script></head><body><article>{article}</article>"
    page = mock_server.add_page(html.encode("latin-1"), Content_Type="text/html")
    redirect_url = mock_server.add_page(
        status=302, Location=mock_server.add_page("naïve".encode(), Content_Type="text/plain")
    )
    error_urls = [mock_server.add_page(b"\x89PNG", Content_Type="image/png"), mock_server.add_page(status=500)]
    readable, followed, image, failed = run_tool_calls(
        tenant, *(("fetch_url", {"url": url}) for url in (page, redirect_url, *error_urls))
    )
    assert "Les marées suivent" in readable["result"]
    assert "hidden" not in readable["result"]
    assert followed == {"result": "naïve"}
    assert "image/png" in image["error"]
    assert "500" in failed["error"]


def test_fetch_url_rejects_private_addresses_by_hostname_integer_and_redirect(tenant, mock_server):
    with MockServer() as private_server:
        url = private_server.add_page(b"Private.")
        equivalent_urls = [
            url.replace("127.0.0.1", host) for host in ("127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]")
        ]
        urls = [*equivalent_urls, mock_server.add_page(status=302, Location=url)]
        rejected = run_tool_calls(tenant, *(("fetch_url", {"url": url}) for url in urls))
        private_server.shutdown()
    assert all("private address" in output["error"] for output in rejected), rejected
    assert not private_server.request_counts
    loop_url = mock_server.add_page(status=302, path="/circle", Location="/circle")
    redirect_loop, file_scheme = run_tool_calls(
        tenant, ("fetch_url", {"url": loop_url}), ("fetch_url", {"url": "file:///no/such/file"})
    )
    assert "redirects more than" in redirect_loop["error"]
    assert "Only http" in file_scheme["error"]


def test_web_search_is_unavailable_until_service_is_configured(tenant, mock_server):
    (missing,) = run_tool_calls(tenant, ("web_search", {"query": "tides"}))
    assert "no tool named web_search" in missing["error"]
    offered_names = [tool["function"]["name"] for tool in tenant.script.requests[0]["tools"]]
    assert offered_names == [name for name in BUILTIN_TOOLS if name != "web_search"]


@pytest.mark.parametrize(
    ("kind", "path", "response_body"),
    [
        ("searxng", "/search", {"results": [{"title": "T", "url": "https://example.com", "content": "S"}]}),
        ("tavily", "/search", {"results": [{"title": "T", "url": "https://example.com", "content": "S"}]}),
        (
            "brave",
            "/res/v1/web/search",
            {"web": {"results": [{"title": "T", "url": "https://example.com", "description": "S"}]}},
        ),
    ],
)
def test_web_search_queries_configured_service(tenant, mock_server, kind, path, response_body):
    mock_server.add_page(json.dumps(response_body).encode(), path=f"/{kind}{path}")
    form = {"kind": kind, "base_url": f"{mock_server.url}/{kind}", "api_key": "search-key"}
    assert tenant.create_user(admin=True).create_page_client().post("/models/search/", data=form).status_code == 302
    try:
        (output,) = run_tool_calls(tenant, ("web_search", {"query": "tides&x=1"}))
    finally:
        SearchService.objects.all().delete()
    assert output == {"result": [{"title": "T", "url": "https://example.com", "snippet": "S"}]}
    request_path, headers, body = mock_server.last_requests[f"/{kind}{path}"]
    assert "search-key" in str(headers)
    assert "q=tides%26x%3D1" in request_path or b"tides&x=1" in body


def test_query_table_reads_only_attached_files(tenant, tmp_path):
    other_file = tmp_path / "other.csv"
    other_file.write_text("secret\n1\n")
    queries = [
        "SELECT sum(amount) FROM q1_sales",
        f"FROM '{other_file}'",
        f"FROM read_text('{other_file}')",
        f"FROM glob('{tmp_path}/*')",
        f"COPY q1_sales TO '{tmp_path}/out.csv'",
        f"COPY (PIVOT q1_sales ON region USING sum(amount)) TO '{tmp_path}/out.csv'",
        "SET enable_external_access = true",
        "SELECT 1; DROP VIEW q1_sales",
    ]
    total, *rejected = run_tool_calls(
        tenant,
        *(("query_table", {"sql": sql}) for sql in queries),
        files={"Q1 sales.csv": b"region;amount\nN;1,5\nS;2\n"},
    )
    assert total["result"]["rows"] == [[3.5]]
    assert total["result"]["tables"]["q1_sales"]["columns"] == {"region": "VARCHAR", "amount": "DOUBLE"}
    assert all("error" in output and "secret" not in output["error"] for output in rejected), rejected
    assert list(tmp_path.iterdir()) == [other_file]
    assert "Q1 sales.csv (table `q1_sales`" in tenant.script.requests[0]["messages"][0]["content"]


def test_chart_is_svg_attachment_with_text_elements(tenant):
    chart_arguments = {
        "kind": "line",
        "title": "<b>$a_1$ & 売上",
        "x": ["Jan", "Feb"],
        "series": [{"name": "A", "y": [1, None]}],
    }
    _, _, length_mismatch = run_tool_calls(
        tenant, ("chart", chart_arguments), ("chart", chart_arguments), ("chart", {**chart_arguments, "x": [1]})
    )
    assert "has 2 values, but x has 1" in length_mismatch["error"]
    first, second = tenant.last_run.get_messages()[1]["files"]
    assert first["name"] != second["name"]
    assert chart_arguments["title"] in ElementTree.fromstring(tenant.owner.get(first["url"]).content).itertext()


def test_artifacts_are_listed_read_and_written(tenant):
    _, _, listed, reread, utf16, legacy, decoded, missing, traversal = run_tool_calls(
        tenant,
        ("artifact_write", {"name": "notes.md", "content": "First"}),
        ("artifact_write", {"name": "notes.md", "content": "Second"}),
        ("artifact_list", {}),
        ("artifact_read", {"name": "notes.md"}),
        ("artifact_read", {"name": "wide.txt", "offset": 2}),
        ("artifact_read", {"name": "old.txt"}),
        ("artifact_read", {"name": "old.txt", "encoding": "cp1252"}),
        ("artifact_read", {"name": "note.md"}),
        ("artifact_write", {"name": "../x", "content": ""}),
        files={"wide.txt": "héllo".encode("utf-16"), "old.txt": "café".encode("cp1252")},
    )
    assert [file["name"] for file in listed["result"]] == ["wide.txt", "old.txt", "notes.md"]
    assert reread["result"] == "Second"
    assert utf16["result"] == "llo"
    assert decoded["result"] == "café"
    assert legacy["result"].startswith("café\n[Decoded as cp125")
    assert "Did you mean `notes.md`" in missing["error"]
    assert "folder" in traversal["error"]
    file_names = [[file["name"] for file in message["files"]] for message in tenant.last_run.get_messages()]
    assert file_names == [
        ["wide.txt", "old.txt"],
        ["notes.md"],
    ]


def test_query_table_accepts_line_ranges(tenant):
    arguments = {"sql": "FROM t", "ranges": [{"table": "t", "first_line": 2, "last_line": 3}]}
    (output,) = run_tool_calls(tenant, ("query_table", arguments), files={"t.csv": b"a,b\nc,d\n1,2\n3,4\n"})
    assert output["result"]["columns"] == ["c", "d"]
    assert output["result"]["rows"] == [[1, 2]]


def test_fetch_url_decodes_and_reports_legacy_encoding(tenant, mock_server):
    url = mock_server.add_page("город;число\nМосква;3".encode("cp1251"), Content_Type="text/csv")
    outputs = run_tool_calls(tenant, ("fetch_url", {"url": url}))
    assert outputs == [{"result": "город;число\nМосква;3\n[Decoded as cp1251.]"}]


def test_python_tool_rejects_oversized_json_result(tenant):
    (output,) = run_tool_calls(tenant, ("python", {"code": "[[[0] * 1000] * 1000] * 1000"}))
    assert "larger than 32 MB" in output["error"]


def test_large_csv_is_saved_with_only_formula_cell_escaped(tenant):
    content = "a,b\n" + '-1.5,"Thanks, @bob"\n' * 300  # Long enough for a child process.
    (output,) = run_tool_calls(tenant, ("artifact_write", {"name": "a.csv", "content": f"{content}1,=A1\n"}))
    (file,) = tenant.last_run.get_list("artifacts")
    assert tenant.owner.get(file["url"]).text == f"{content}1,'=A1\n"
    assert "1 cell" in output["result"]


def test_slow_queries_of_one_user_leave_child_process_slot_for_another(tenant, mock_server):
    slow_calls = [("query_table", {"sql": "SELECT sum(hash(range)) FROM range(10000000000000)"})] * 8
    slow_run = tenant.start_run(Reply(calls=slow_calls), mode="chat")
    try:
        wait_until(lambda: slow_run.get_step_statuses("tool") == ["running"] * 8)
        url = mock_server.add_page(b"<html><body><p>Tides</p></body></html>", Content_Type="text/html")
        other_run = tenant.create_user().start_run(tenant.create_agent(call_tool("fetch_url", url=url), Reply("Done.")))
        assert other_run.wait_until_ended().get_step_statuses("tool") == ["completed"]
    finally:
        slow_run.stop()
    assert slow_run.wait_until_ended().get_step_statuses("tool") == ["cancelled"] * 8


def test_empty_or_oversized_upload_is_rejected_with_filename(tenant):
    for content, status in ((b"", 400), (b"x" * (10 * 2**20 + 1), 413)):
        response = tenant.owner.post(
            "runs/", data={"agent": "demo", "goal": "Go."}, files={"files": ("big.txt", content)}
        )
        assert response.status_code == status
        assert "big.txt" in response.json()["detail"]
    assert not tenant.project.runs.exists()
