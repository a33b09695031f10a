"""Workflow runs on the run page: failures, values and external events."""

import re

from playwright.sync_api import expect

from tests.support.clients import make_node
from tests.support.pages import assert_matches_reloaded_page
from tests.support.server import ROOT
from tests.support.waiting import wait_until

DATAFRAME_REQUIREMENTS = {"requirements.txt": "pandas\npyarrow\nmatplotlib\npolars"}


def test_node_failure_skips_pending_nodes_and_continue_reuses_passed_nodes(tenant, shell, mock_server, open_page):
    effect_latch = mock_server.create_latch(blocking=False)
    slow_latch = mock_server.create_latch()
    flaky_url = mock_server.add_page(b"", 500)
    code = f"""
    def first(node): return {{"out": node.call("write_remote", url="{effect_latch.url}")}}
    def slow(node): return {{"out": node.call("read_remote", url="{slow_latch.url}")}}
    def after_slow(node): return {{"out": 1}}
    def asks(node): return {{"out": node.ask("Sure?")}}
    def flaky(node):
        node.sleep(1.5)
        try:
            return {{"out": node.fetch("{flaky_url}")}}
        except Exception:
            raise ValueError("no <b>data</b>")
    def last(node): return {{"out": node.inputs["x"]}}
    """
    nodes = [
        make_node("first", "out"),
        make_node("slow", "out"),
        make_node("after_slow", "out", x="slow.out"),
        make_node("asks", "out"),
    ]
    nodes += [make_node("flaky", "out", x="first.out"), make_node("last", "out", x="flaky.out")]
    run = tenant.owner.start_run(
        tenant.create_workflow(code, *nodes, tools=["write_remote", "read_remote"], result="last.out")
    )
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/")
    wait_until(lambda: run.get_node_states()["flaky"] == "failed")
    slow_latch.release()
    assert run.wait_until_ended().status == "failed"
    assert run.reason == "Node flaky failed: ValueError: no <b>data</b>"
    node_states = run.get_node_states()
    assert [node_states[name] for name in ("first", "slow")] == ["passed"] * 2
    assert [node_states[name] for name in ("after_slow", "last")] == ["skipped"] * 2
    assert re.search(r'nodes.py", line \d+, in flaky', run.get_nodes()["flaky"]["traceback"])
    expect(page.locator(".node-row[open]", has_text="flaky").locator("pre")).to_contain_text(
        "ValueError: no <b>data</b>"
    )
    mock_server.add_page(b"Back.", path=flaky_url.removeprefix(mock_server.url), Content_Type="text/plain")
    process = shell.start("run", "--continue", run.ref)
    run.answer_question("Yes")
    stdout, stderr = process.communicate(timeout=60)
    assert "Back." in stdout
    assert "↺ stage first" in stderr
    assert len(effect_latch.requests) == len(slow_latch.requests) == 1


def test_values_round_trip_between_nodes_and_large_values_are_references(tenant, shell, open_page):
    code = """
    import edge_cases, datetime, numpy, pandas, polars, pyarrow
    from matplotlib.figure import Figure
    def values():
        table = pandas.DataFrame({"n": range(1_000_000), "kind": pandas.Categorical(["a", "b"] * 500_000)})
        table.index = pandas.date_range("2020-01-01", periods=len(table), freq="s", tz="UTC", name="at")
        odd = {1: float("inf"), "big": 2**70, "day": datetime.date(2020, 1, 2), "raw": b"\\0", "$file": "a\\0"}
        arrays = {"grid": numpy.arange(6, dtype="float32").reshape(2, 3), "series": table["n"].head().rename(None)}
        frames = [polars.DataFrame({"a": [1]}), pyarrow.table({"a": [1]})]
        return {"table": table, "odd": odd, "frames": frames, **arrays}
    def make(node):
        (figure := Figure()).subplots().plot([1, 2])
        return {**values(), "figure": figure, "edge_cases": [edge_cases.create_tables(), edge_cases.create_datetimes()]}
    def check(node):
        expected, got = values(), node.inputs
        pandas.testing.assert_frame_equal(got["table"], expected["table"])
        pandas.testing.assert_series_equal(got["series"], expected["series"])
        assert got["grid"].dtype == "float32" and (got["grid"] == expected["grid"]).all()
        assert got["odd"] == expected["odd"]
        assert all(left.equals(right) for left, right in zip(got["frames"], expected["frames"]))
        edge_cases.assert_unchanged(*got["edge_cases"])
        return {"ok": True}
    """
    ports = ["table", "odd", "frames", "grid", "series", "edge_cases"]
    extra_files = {
        **DATAFRAME_REQUIREMENTS,
        "edge_cases.py": (ROOT / "tests/support/scenarios/node_values.py").read_text(),
    }
    nodes = make_node("make", *ports, "figure"), make_node("check", "ok", **{port: f"make.{port}" for port in ports})
    run = tenant.owner.start_run(
        tenant.create_workflow(code, *nodes, result="check.ok", extra_files=extra_files)
    ).wait_until_ended(280)
    assert run.answer == "true", run.get_nodes()
    table = run.get_nodes()["make"]["outputs"]["table"]
    assert list(table) == ["$dataset", "format", "shape", "bytes"]
    assert table["format"] == "parquet"
    assert table["shape"] == [10**6, 2]
    shell("export", run.ref, "out")
    assert (shell.directory / "out" / table["$dataset"]).stat().st_size == table["bytes"]
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/")
    page.locator(".node-row summary").first.click()
    expect(page.locator(".node-row table", has_text="kind").locator("tr")).to_have_count(11)
    expect(page.locator(".node-row img")).not_to_have_js_property("naturalWidth", 0)


def test_python_agent_wait_times_out_or_receives_event_from_page(tenant, open_page):
    code = """
    from runsite.sdk import ToolFailed
    def chat(message, session):
        try:
            session.wait_for("never", timeout=0.1)
        except ToolFailed:
            return session.wait_for("go")["word"]
    """
    run = tenant.start_run(code=code)
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/")
    page.locator(".question", has_text="the event go").get_by_role("textbox").fill('{"word": "Gone."}')
    page.get_by_role("button", name="Send the event").click()
    expect(page.locator(".outcome")).to_have_text("Gone.")
    assert_matches_reloaded_page(page)
