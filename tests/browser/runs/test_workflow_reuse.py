"""Re-running a workflow with cached nodes."""

import json

from playwright.sync_api import expect

from tests.support.scenarios.reuse import CHAIN_CODE, CHAIN_NODES


def test_rerun_dialog_offers_reuse_and_node_selection_and_links_to_source_run(tenant, open_page):
    first_run = tenant.owner.start_run(
        tenant.create_workflow(CHAIN_CODE, *CHAIN_NODES, result="c.out")
    ).wait_until_ended()
    page = open_page(tenant.owner.create_login_url(), f"/runs/{first_run.ref}/")
    for choices, expected_statuses in (
        (["Reuse the nodes"], ["Cached"] * 3),
        (["Only some nodes", "b"], ["Cached", "Passed", "Passed"]),
    ):
        page.get_by_role("button", name="Re-run").click()
        for choice in choices:
            page.get_by_label(choice, exact=choice == "b").check()
        page.get_by_role("button", name="Start", exact=True).click()
        expect(page.locator(".node-row > summary .status")).to_have_text(expected_statuses)
        expect(page.locator(".node-row").first).to_contain_text(f"from {first_run.ref}, 0")
    assert json.loads(page.locator(".outcome").inner_text()) == 3
    page.get_by_role("link", name="Inspect").click()
    expect(page.locator("#graph .node")).to_have_count(4)
