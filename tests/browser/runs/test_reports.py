"""The report page and model audits."""

import json

from playwright.sync_api import expect

from tests.support.mocks.http_server import Reply
from tests.support.scenarios.reports import NODES


def test_audit_is_labelled_as_model_opinion_and_cannot_override_failed_gate(tenant, shell, mock_server, open_page):
    url = mock_server.add_page(b"Fact.", Content_Type="text/plain")
    workflow = tenant.create_workflow(
        f"def a(node): return {{'out': node.fetch('{url}')}}\ndef b(node): return {{'out': 1}}", *NODES, result="b.out"
    )
    tenant.owner.start_run(workflow).wait_until_ended()
    run = tenant.owner.start_run(workflow, reuse="latest").wait_until_ended()
    rating = {"rating": 5, "why": "Fine <b>work</b>.", "citations": ["node a", "step 99"]}
    audit_json = json.dumps(dict.fromkeys(("method", "evidence", "reproducibility", "honesty"), rating) | {"score": 1})
    model = tenant.add_model(Reply("I like it."), Reply(f"```json\n{audit_json}\n```"))
    assert "did not rate" in shell("audit", run.ref, "--model", model, code=1).stdout_text
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/report/")
    page.get_by_label("Auditing model").select_option(model)
    page.get_by_role("button", name="Audit this run").click()
    expect(page.locator("#audit tr").first).to_have_text("Method 5 / 5 Fine <b>work</b>. node a")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    assert download.value.suggested_filename.endswith(".zip")
    score_report = shell.run_json("score", run.ref, code=1)
    assert score_report["score"] == 0
    assert score_report["audit"]["rated_by"] == f"the model {model}"
    assert score_report["audit"]["cached_nodes_that_read_the_outside"] == {"a": [url]}
    assert "def b(node)" in tenant.script.requests[0]["messages"][-1]["content"]
