"""The Setup page: editing, validating and committing an agent's files."""

import re

from playwright.sync_api import expect

from runsite.accounts.models import Role
from tests.support.mocks.http_server import Reply
from tests.support.scenarios import studies


def get_agent_files(tenant, name):
    return tenant.owner.request_json(f"agents/{name}/")["files"]


def commit_draft(page, message):
    page.get_by_label("Commit message").fill(message)
    page.get_by_role("button", name="Commit").click()


def test_commit_publishes_one_file_and_validation_errors_keep_draft(tenant, open_page):
    run = studies.start_study(tenant).wait_until_ended()
    page = open_page(tenant.owner.create_login_url(), f"/runs/{run.ref}/setup/")
    original_files = get_agent_files(tenant, run.agent)
    page.get_by_label("PROBLEM_STATEMENT.md").fill("# Another\n\nProblem.\n")
    expect(page.locator("#draft-status .added").first).to_have_text("+# Another")
    page.get_by_role("link", name="config.yaml").click()
    expect(page.locator(".setup nav a:has(.tag)")).to_contain_text("PROBLEM_STATEMENT.md")
    editor = page.get_by_label("config.yaml")
    editor.fill(original_files["config.yaml"] + "slot: 3\n")
    expect(page.locator(".problem")).to_contain_text("Did you mean `slots`?")
    commit_draft(page, "More slots")
    expect(page.locator("#error-message")).to_contain_text("Unknown key `slot`")
    edited_config = original_files["config.yaml"] + "slots: 3\n"
    editor.fill(edited_config)
    expect(page.locator("#problems")).to_have_text("No problems")
    commit_draft(page, " ")
    expect(page.locator("#error-message")).to_contain_text("Say why")
    page.reload()
    expect(editor).to_have_value(edited_config)
    tenant.owner.request_json("agents/", files={**original_files, "notes.txt": "Someone else's."})
    commit_draft(page, "More <slots>")
    expect(page.locator(".change summary").first).to_have_text(re.compile(rf"r3\s+More <slots>\s+{tenant.owner.user}"))
    expect(page.locator(".change")).to_have_count(2)
    expect(page.locator(".change .added").first).to_have_text("+slots: 3")
    assert get_agent_files(tenant, run.agent) == {
        **original_files,
        "config.yaml": edited_config,
        "notes.txt": "Someone else's.",
    }
    page.get_by_role("button", name="Re-run").click()
    expect(page.locator("#dialog .banner")).to_contain_text("PROBLEM_STATEMENT.md (yours)")
    expect(page.locator("#dialog")).to_contain_text(f"Run {run.agent} r3")


def test_concurrently_edited_file_requires_merge_before_commit(tenant, open_page):
    name = tenant.create_agent(Reply("Hi."), extra_files={"a.txt": "one\n"})
    own_page, other_page = (
        open_page(client.create_login_url(), f"/agents/{tenant.project}/{name}/setup/?file=a.txt")
        for client in (tenant.owner, tenant.create_user())
    )
    other_page.get_by_label("a.txt").fill("theirs\n")
    commit_draft(other_page, "First")
    expect(other_page.locator(".notice")).to_contain_text("revision 2")
    own_page.get_by_label("a.txt").fill("mine\n")
    commit_draft(own_page, "Second")
    expect(own_page.locator("#error-message")).to_contain_text("Someone changed a.txt")
    expect(own_page.locator("#draft-status .banner .added")).to_have_text("+theirs")
    assert get_agent_files(tenant, name)["a.txt"] == "theirs\n"
    own_page.get_by_label("a.txt").fill("theirs\nmine\n")
    with own_page.expect_navigation():
        own_page.get_by_role("button", name="I have merged it").click()
    commit_draft(own_page, "Second")
    expect(own_page.locator(".notice")).to_contain_text("revision 3")
    assert get_agent_files(tenant, name)["a.txt"] == "theirs\nmine\n"
    change = {"path": "a.txt", "text": "x", "base": 3, "do": "commit", "message": "No."}
    for client, status in ((tenant.create_user(Role.VIEWER), 403), (tenant.create_non_member(), 404)):
        response = client.create_page_client().post(f"/agents/{tenant.project}/{name}/draft/", data=change)
        assert response.status_code == status


def test_new_study_is_copied_or_blank_and_blank_study_is_blocked_without_statement(tenant, open_page):
    source = studies.create_study(tenant)
    page = open_page(tenant.owner.create_login_url())
    for name, start_from in (("copied", f"A copy of {source}"), ("blank", "Blank")):
        page.goto("/agents/")
        page.get_by_role("button", name="New study").click()
        page.get_by_label("Name").fill(name)
        page.get_by_label("Start from").select_option(label=start_from)
        page.get_by_role("button", name="Create").click()
        page.wait_for_url(f"**/{name}/setup/")
    original = get_agent_files(tenant, source)
    copy = get_agent_files(tenant, "copied")
    assert copy == {**original, "config.yaml": original["config.yaml"].replace(source, "copied")}
    page.get_by_role("button", name="Run…").click()
    expect(page.locator(".checks li", has_text="Statement present")).to_contain_text("Blocked")
    expect(page.get_by_role("button", name="Start")).to_be_disabled()


def test_syntax_error_in_imported_module_is_displayed_and_blocks_commit(tenant, open_page):
    name = tenant.create_agent(
        Reply("Hi."), code="import helper\ndef chat(): pass", extra_files={"helper.py": "x = 1\n"}
    )
    page = open_page(tenant.owner.create_login_url(), f"/agents/{tenant.project}/{name}/setup/?file=helper.py")
    page.get_by_label("helper.py").fill("x = 1\ndef f(:\n")
    expect(page.locator(".problem")).to_contain_text("Line 2")
    expect(page.locator("#gutter mark")).to_have_text("2")
    expect(page.locator("#problems")).not_to_contain_text("No problems")
    commit_draft(page, "Broken")
    expect(page.locator("#error-message")).to_contain_text("helper.py, line 2")
