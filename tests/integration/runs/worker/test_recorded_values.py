"""Recording tool and model output that is unserializable, very large or executable."""

import re

from tests.support.mocks.http_server import Reply, call_tool


def test_values_invalid_in_json_or_postgres_are_sanitized(tenant):
    run = tenant.run_agent(
        Reply("Plan\0.", [("return_unserializable", {}), ("echo", {"text": "in\0put\ud83d"})]), Reply("An\0swer.")
    )
    assert run.status == "completed"
    assert run.answer == "An␀swer."
    sanitized, echoed = (step["output"]["result"] for step in run.get_steps("tool"))
    assert echoed == "in␀put\ufffd"
    assert sanitized == {
        "nul␀": "a␀b",
        "surrogate": "\ufffd",
        "nan": "nan",
        "bytes": "\\xff",
        "huge": str(10**30),
        "cycle": ["[nested too deeply]"],
        "('tuple', 'key')": ["2020-01-02"],
        "decimal": "1.10",
    }
    assert "a␀b" in tenant.owner.create_page_client().get(f"/runs/{run.ref}/").text


def test_large_result_is_stored_whole_and_model_reads_it_by_offset(tenant):
    def read_tail(body):
        name = re.search(r"name (\S+), offset", body["messages"][-1]["content"])[1]
        return call_tool("artifact_read", name=name, offset=19_999_995)

    run = tenant.run_agent(
        call_tool("echo", text="0123456789", times=2_000_000), read_tail, Reply("Done."), tools=["echo"]
    )
    excerpt, tail = tenant.script.get_tool_results()
    assert run.status == "completed"
    assert len(excerpt) < 7000
    assert tail == "56789"
    assert [body["tools"] for body in tenant.script.requests] == [tenant.script.requests[0]["tools"]] * 3
    (artifact,) = tenant.owner.get_all(f"{run.path}artifacts/")
    assert tenant.owner.get(artifact["url"]).content == b"0123456789" * 2_000_000
    assert len(tenant.owner.create_page_client().get(f"/runs/{run.ref}/").content) < 30_000
    assert tenant.create_user().get(artifact["url"]).status_code == 404


def test_model_written_files_cannot_execute_in_site_origin(tenant):
    files = {
        "page.html": "<script>1</script>",
        "drawing.svg": "<svg onload='1'/>",
        "sums.csv": "a,b\n=1+1,-2.5\n@x,-y\n",
    }
    calls = [("artifact_write", {"name": name, "content": content}) for name, content in files.items()]
    run = tenant.run_agent(Reply(calls=calls), Reply("Done."))
    page, svg, table = (tenant.owner.get(file["url"]) for file in run.get_messages()[1]["files"])
    assert page.headers["Content-Disposition"] == 'attachment; filename="page.html"'
    assert all(file.headers["Content-Security-Policy"].startswith("sandbox") for file in (page, svg))
    assert table.text == "a,b\n'=1+1,-2.5\n'@x,'-y\n"
