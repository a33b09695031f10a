"""The tabs of a study: timeline, hypotheses, data, deliverable and logs."""

import json
import re
from datetime import timedelta

from django.db.models import F
from playwright.sync_api import expect

from runs.models import Stage
from runsite.accounts.models import Role
from tests.support.mocks.http_server import Reply
from tests.support.pages import assert_matches_reloaded_page
from tests.support.scenarios.studies import (
    COUNT_ROWS_CODE,
    SUBMIT_CALL,
    call_all,
    call_delegate,
    call_evaluate,
    call_record_verdict,
    call_state_hypothesis,
    call_write_deliverable,
    start_study,
)
from tests.support.waiting import wait_until


def open_tab(tenant, open_page, run, subpath="", client=None):
    page = open_page((client or tenant.owner).create_login_url(), f"/runs/{run.ref}/{subpath}")
    expect(page.locator("body[data-live]")).to_have_count(1)
    return page


def call_blocking_tool(latch):
    return ["write_remote", {"url": latch.url}]


def assert_final_state_rendered(page, run):
    expect(page.locator("#run-progress")).to_have_attribute("data-seq", str(run.wait_until_ended().seq))
    assert_matches_reloaded_page(page)


def test_timeline_and_header_update_live_and_inspector_tracks_url(tenant, open_page, mock_server):
    latch = mock_server.create_latch()
    write_notes = ["artifact_write", {"name": "notes.md", "content": "Hm."}]
    first_delegation = call_delegate(
        call_evaluate(4, 3),
        write_notes,
        call_blocking_tool(latch),
        hypotheses=[1],
        falsify=True,
        report="**Three** it is.",
    )
    run = start_study(
        tenant,
        call_all(
            call_state_hypothesis(),
            first_delegation,
            call_delegate(call_blocking_tool(latch)),
            call_delegate(call_evaluate(5)),
        ),
        ("request_audit", {"focus": "So far?"}),
        *(call_write_deliverable("1 / 0"), SUBMIT_CALL, call_write_deliverable(COUNT_ROWS_CODE), SUBMIT_CALL),
        slots=2,
    )
    page = open_tab(tenant, open_page, run)
    latch.wait_for_requests(2)
    expect(page.locator("#counts")).to_have_text("0 finished · 2 running · 1 queued")
    expect(page.locator(".unstarted .work-item")).to_contain_text("worker.3")
    expect(page.locator("#best")).to_contain_text("1 kg · row 2")
    expect(page.locator(".elapsed text")).to_have_text(["1×", "1.5×", "2×"])
    expect(page.get_by_role("button", name="Follow live")).to_have_attribute("aria-pressed", "true")
    latch.release()
    expect(page.locator("#sidebar-runs .tag")).to_have_text("gated")
    expect(page.locator(".work-item.mark")).to_have_text(
        [re.compile(r"gate\.1\s+Failed"), re.compile(r"gate\.2\s+Passed")]
    )
    expect(page.locator(".work-item:not(.mark) strong")).to_have_text(["worker.1", "worker.2", "worker.3", "audit.1"])
    expect(page.locator(".lanes")).to_have_attribute("data-columns", "2")
    expect(page.locator(".hatched title")).to_have_text(re.compile("worker.3 was queued"))
    expect(page.locator(".work-item").first.locator(".tag")).to_have_text(["falsify", "H1", "2 evaluations"])
    page.locator(".work-item").first.click()
    for inspected_page in (page, open_page(tenant.create_user(Role.VIEWER).create_login_url(), page.url)):
        for expected_text in (
            "80 output tokens",
            "$0.0012",
            "Three it is.",
            "H1 Three is best.",
            "It holds up.",
            "notes.md",
            "row 2: 1",
        ):
            expect(inspected_page.locator("#inspector")).to_contain_text(expected_text)
        expect(inspected_page.locator("#inspector .card .name")).to_have_text(
            ["evaluate", "artifact_write", "write_remote"]
        )
    page.keyboard.press("j")
    expect(page.locator("#inspector h2")).to_have_text("worker.2")
    page.keyboard.press("k")
    expect(page.locator("#inspector h2")).to_have_text("worker.1")
    page.keyboard.press("Escape")
    expect(page.locator("#inspector")).to_be_hidden()
    assert "?" not in page.url
    page.keyboard.press("?")
    expect(page.locator("#keys")).to_be_visible()
    for shortcut_key, name in zip(
        "hdnlst", ["Hypotheses", "Data", "Deliverable", "Logs", "Setup", "Timeline"], strict=True
    ):
        page.keyboard.type(f"g{shortcut_key}")
        page.wait_for_url(f"**/{name.lower()}/")
        expect(page.locator(".views [aria-current]")).to_have_text(name)


def test_only_long_idle_gaps_collapse_into_band(tenant, open_page):
    run = start_study(
        tenant, call_delegate(), call_delegate(call_evaluate(1)), call_delegate(call_evaluate(2))
    ).wait_until_ended()
    for name, minutes in (("worker.2", 29), ("worker.3", 29 + 180)):
        shifted_times = {
            field: F(field) + timedelta(minutes=minutes) for field in ("queued_at", "started_at", "ended_at")
        }
        Stage.objects.filter(run=run.id, name=name).update(**shifted_times)
    page = open_tab(tenant, open_page, run)
    expect(page.locator(".band")).to_have_text(re.compile("Idle for 3 h"))
    first_y, second_y, third_y = (card.bounding_box()["y"] for card in page.locator(".work-item").all())
    assert second_y - first_y > 300
    assert third_y - second_y < 100


def test_question_can_be_answered_from_any_tab(tenant, open_page):
    run = start_study(tenant, ("ask_person", {"question": "Which way?"}))
    page = open_tab(tenant, open_page, run, "data/")
    page.locator("#interrupts textarea").fill("Down.")
    page.locator("#interrupts button.primary").click()
    assert run.wait_until_ended().status == "completed"
    assert "Down." in tenant.script.get_tool_results(1)[0]


def test_hypotheses_update_live_and_show_verdict_history(tenant, open_page, mock_server):
    latch = mock_server.create_latch()
    run = start_study(
        tenant,
        call_all(
            call_state_hypothesis("<b>One</b>"),
            call_state_hypothesis("Two"),
            call_state_hypothesis("Three"),
            call_delegate(call_blocking_tool(latch), hypotheses=[1, 2]),
        ),
        call_record_verdict(1, "falsified", 0.1, "worker.1", evidence="It broke."),
        call_record_verdict(2, "falsified", 0.2, "worker.1"),
        ("retract_verdict", {"hypothesis": 2, "reason": "I misread it."}),
        rulings=[{"ruling": "weaken", "note": "Only once.", "belief": 0.25}],
    )
    page = open_tab(tenant, open_page, run, "hypotheses/")
    expect(page.locator(".hypotheses .status")).to_have_text(["Open"] * 3)
    page.get_by_role("link", name="H1 <b>One</b>").click()
    latch.release()
    expect(page.locator(".choices a")).to_have_text(["All 3", "Open 2", "Closed 1", "Retracted 1"])
    for expected_text in (
        "Any is lower.",
        "It is 1.",
        "It broke.",
        "Weakened, claimed as falsified at 0.10: Only once.",
    ):
        expect(page.locator("#inspector")).to_contain_text(expected_text)
    expect(page.locator(".hypotheses progress").first).to_have_attribute("value", "0.250")
    assert_final_state_rendered(page, run)
    page.get_by_role("link", name="Retracted 1").click()
    expect(page.locator(".hypotheses [data-card]")).to_have_text(["H2 Two"])
    page.locator("#view").get_by_role("link", name="worker.1").click()
    expect(page.locator("#inspector h2")).to_have_text("worker.1")
    assert "show=retracted&delegation=" in page.url


def test_data_tab_updates_chart_funnel_and_table_live(tenant, open_page, mock_server):
    latch = mock_server.create_latch()
    sweep = call_delegate(
        call_evaluate(6, 0.5, 7), call_blocking_tool(latch), call_evaluate(4, 3, 5, 900, namespace="fine")
    )
    run = start_study(tenant, sweep, funnel=["big", "even"])
    page = open_tab(tenant, open_page, run, "data/")
    expect(page.locator("#chart a")).to_have_count(3)
    expect(page.get_by_role("link", name="Log", exact=True)).to_have_count(0)
    latch.release()
    assert_final_state_rendered(page, run)
    dot_classes = [page.locator(f"#dot-{row}").get_attribute("class") for row in range(1, 8)]
    assert dot_classes == ["counted", "uncounted", "above", "counted", "counted", "counted", "above"]
    expect(page.locator("#chart text.reference")).to_have_text("floor 1")
    expect(page.locator("#y-linear")).to_have_attribute("aria-current", "true")
    page.locator("#dot-2").hover()
    expect(page.locator("#tooltip")).to_contain_text("Row 2: 7.25 kg")
    page.locator("#dot-2").click()
    expect(page.locator("#inspector")).to_contain_text("It is not feasible: its `ok` is 0.")
    page.locator("#y-log").click()
    expect(page.locator("#dot-7")).to_have_class("counted")
    page.get_by_role("link", name="By time").click()
    expect(page.locator(".legend")).to_contain_text("Running time")
    page.locator("#best-row").click()
    expect(page.locator("#inspector .lead")).to_have_text("y: 1 kg best")
    page.get_by_role("link", name="Stage funnel").click()
    expect(page.locator(".funnel td:nth-child(3)")).to_have_text(["7", "6", "3"])
    page.get_by_role("link", name="Store").click()
    for order in ("5 best 4 6 2 1 7 3", "7 1 2 6 4 5 best 3"):
        page.get_by_role("link", name=re.compile("^y")).click()
        wait_until(lambda order=order: " ".join(page.locator(".store tbody th").all_inner_texts()) == order)
    page.get_by_role("link", name="fine 4").click()
    expect(page.locator(".store tbody tr")).to_have_count(4)
    page.get_by_text("Columns").click()
    page.get_by_label("big").uncheck()
    page.reload()
    expect(page.locator("th[data-column=big]")).to_be_hidden()
    expect(page.locator(".store tbody tr:first-child td:visible")).to_have_count(9)


def test_log_axis_is_default_after_hundredfold_improvement(tenant, open_page):
    page = open_tab(
        tenant, open_page, start_study(tenant, call_delegate(call_evaluate(30, 3))).wait_until_ended(), "data/"
    )
    expect(page.locator("#y-log")).to_have_attribute("aria-current", "true")
    expect(page.locator("#chart text.y")).to_have_text(["1", "10", "100", "1,000"])


def test_missing_objective_hides_chart_and_missing_notebook_is_reported(tenant, open_page):
    page = open_tab(
        tenant,
        open_page,
        start_study(tenant, call_delegate(call_evaluate(0, 2, 3)), objective=None).wait_until_ended(),
        "data/",
    )
    expect(page.locator("#view")).to_contain_text("does not guess which way is better")
    expect(page.locator("#chart")).to_have_count(0)
    expect(page.locator("#best")).to_have_text("Best –")
    page.get_by_role("link", name="Stage funnel").click()
    expect(page.locator(".funnel tr")).to_have_text(
        [re.compile(rf"{name}\s+{count}") for name, count in (("All rows", 3), ("big", 2), ("ok", 2), ("even", 2))]
    )
    page.get_by_role("link", name="Deliverable").click()
    expect(page.locator(".check-result h2")).to_have_text("Finding: the study delivered no notebook")
    expect(page.locator("#sidebar-runs .tag")).to_have_text("unapproved")


SCRIPT_INJECTION_CELL = """
class Shown:
    def _repr_html_(self):
        return '<table><td onclick="alert(1)" hx-get="/">Cell</td></table><script>alert(1)</script><img src=/x>'
class Drawn:
    def _repr_svg_(self):
        return '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>alert(1)</script></svg>'
display(Shown(), Drawn())
"""


def test_deliverable_is_sanitized_and_reexecuted_with_live_log(tenant, open_page, mock_server):
    latch = mock_server.create_latch()
    slow_cell = "import time\nprint('Halfway')\ntime.sleep(2)"
    notebook = call_write_deliverable(
        COUNT_ROWS_CODE, SCRIPT_INJECTION_CELL, slow_cell, prose=["<script>alert(1)</script> *Why*"]
    )
    run = start_study(
        tenant, call_delegate(call_evaluate(3), call_blocking_tool(latch)), notebook, call_delegate(call_evaluate(4))
    )
    page = open_tab(tenant, open_page, run, "deliverable/")
    expect(page.locator(".check-result")).to_contain_text("There is no deliverable yet")
    latch.release()
    expect(page.locator(".headline")).to_have_text("Three is best")
    expect(page.locator("#notebook td")).to_have_text("Cell")
    expect(page.locator("#notebook :is(script, svg, [onclick], [hx-get], img:not([src^=data]))")).to_have_count(0)
    assert page.locator("#notebook img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 9
    expect(page.locator(".source").first).to_be_hidden()
    page.get_by_label("Show code").check()
    assert_final_state_rendered(page, run)
    expect(page.locator(".source").first).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Notebook").click()
    assert json.loads(download.value.path().read_text())["cells"][2]["outputs"][0]["data"] == {"text/plain": "1"}
    page.get_by_role("button", name="Re-execute").click()
    expect(page.locator("#drawer:has(.running) pre")).to_contain_text("Halfway")
    expect(page.locator("#drawer .error-message")).to_have_text("Cell 3 gave “2” where the stored one has “1”.")
    expect(page.locator(".cell-output").first).to_have_text("1")
    page.get_by_role("link", name="Re-executed").click()
    expect(page.locator(".cell-output").first).to_have_text("2")
    viewer = open_tab(tenant, open_page, run, "deliverable/", tenant.create_user(Role.VIEWER))
    expect(viewer.locator(".toolbar > a, .toolbar > button")).to_have_text(["Notebook", "Tables"])


def test_logs_tail_each_source_and_can_be_paused(tenant, open_page, mock_server):
    latch = mock_server.create_latch()
    run = start_study(
        tenant, call_delegate(call_blocking_tool(latch), call_evaluate(2, 2), ["read_remote", {}], report="Finished.")
    )
    page = open_tab(tenant, open_page, run, "logs/")
    expect(page.locator(".log-lines li").last).to_contain_text("calling write_remote")
    page.get_by_role("button", name="Pause").click()
    latch.release()
    expect(page.locator("#run-progress")).to_have_attribute("data-seq", str(run.wait_until_ended().seq))
    expect(page.locator(".log-lines li").last).to_contain_text("calling write_remote")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator(".log-lines li").last).to_contain_text("Completed")
    page.get_by_role("link", name="Monitor").click()
    expect(page.locator(".log-lines li").first).to_contain_text("row 2 repeats 1")
    page.get_by_role("link", name="Watchdog").click()
    expect(page.locator(".log-lines")).to_contain_text("has done nothing")
    page.get_by_role("link", name="Tool calls").click()
    expect(page.locator(".log-lines li").last).to_have_text(re.compile(r"worker\.1\s+Failed\s+read_remote\(\)"))
    page.get_by_label("One agent's output").select_option("worker.1")
    expect(page.locator("#view pre")).to_contain_text("trying 2.0")
    viewer = open_page(tenant.create_user(Role.VIEWER).create_login_url(), page.url)
    expect(viewer.locator("#view")).to_contain_text("Finished.")
    expect(viewer.locator("#view")).not_to_contain_text("trying 2.0")


def test_non_study_runs_have_only_generic_tabs(tenant, open_page):
    loop_run = tenant.run_agent(call_all(("calculator", {"expression": "1 + 1"})), Reply("Two."))
    workflow = tenant.create_workflow("def a(node): pass\nb = a", {"name": "a"}, {"name": "b"})
    for run, names in ((loop_run, {"calculator"}), (tenant.owner.start_run(workflow).wait_until_ended(), {"a", "b"})):
        page = open_tab(tenant, open_page, run)
        expect(page.locator(".views a")).to_have_text(["Overview", "Timeline", "Logs", "Setup"])
        page.keyboard.type("gt")
        expect(page.locator(".work-item")).to_have_count(len(names))
        assert set(page.locator(".work-item strong").all_text_contents()) == names
        page.locator(".work-item").first.click()
        expect(page.locator("#inspector")).to_be_visible()
        statuses = [page.request.get(f"/runs/{run.ref}/{name}/").status for name in ("logs", "setup", "data")]
        assert statuses == [
            200,
            200,
            404,
        ]
