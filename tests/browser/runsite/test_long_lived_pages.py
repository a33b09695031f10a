"""An open page reacts to sign-ins, role changes and deletions, and each key press triggers one action."""

from playwright.sync_api import expect

from runsite.accounts.models import Role
from tests.support.mocks.http_server import ErrorReply, Latch, Reply


def open_live_page(open_page, client, path):
    page = open_page(client.create_login_url(), path)
    expect(page.locator("body[data-live]")).to_be_attached()
    return page


def record_post_paths(page):
    """Record POSTs in the page itself, so that the list is complete as soon as the key has been handled."""
    page.evaluate("""() => {
        window.postPaths = [];
        document.addEventListener("htmx:beforeSend", ({ detail: { requestConfig: { verb, path } } }) => {
            if (verb === "post") postPaths.push(path);
        });
    }""")


def test_escape_closes_inspector_without_stopping_turn(tenant, open_page):
    latch = Latch()
    run = tenant.start_run(Reply("Done.", latch=latch), mode="chat")
    latch.wait_for_requests()
    page = open_live_page(open_page, tenant.owner, f"/chats/{run.conversation}/?inspect={run.ref}")
    expect(page.locator("#inspector")).to_be_visible()
    record_post_paths(page)
    page.keyboard.down("Escape")
    expect(page.locator("#inspector")).to_be_hidden()
    page.keyboard.down("Escape")  # The key repeats while it is held.
    page.keyboard.up("Escape")
    assert page.evaluate("postPaths") == []
    page.keyboard.press("Escape")
    assert run.wait_until_ended().status == "stopped"


def test_enter_during_ime_composition_does_not_submit(tenant, open_page):
    run = tenant.run_agent(Reply("Done."), mode="chat")
    page = open_live_page(open_page, tenant.owner, f"/chats/{run.conversation}/")
    record_post_paths(page)
    page.fill("#text", "日本語")
    page.dispatch_event("#text", "keydown", {"key": "Enter", "keyCode": 229, "isComposing": False})
    page.dispatch_event("#text", "keydown", {"key": "Enter", "isComposing": True})
    assert page.evaluate("postPaths") == []


def test_forms_and_live_updates_resume_after_sign_in_from_another_tab(tenant, open_page):
    run = tenant.run_agent(Reply("First."), Reply("Second."), mode="chat")
    chat_page = open_live_page(open_page, tenant.owner, f"/chats/{run.conversation}/")
    token_page = chat_page.context.new_page()
    other_tab = chat_page.context.new_page()
    token_page.goto("/tokens/")
    other_tab.goto("/")
    other_tab.get_by_role("button", name="Sign out").click()
    expect(chat_page.locator("#offline")).to_contain_text("Sign in again")
    chat_page.fill("#text", "Typed while signed out.")
    chat_page.click("#send-button")
    expect(chat_page.locator("#error-message")).to_contain_text("signed out")
    other_tab.goto(tenant.owner.create_login_url())
    chat_page.click("#send-button")
    expect(chat_page.locator(".answer .prose")).to_have_text(["First.", "Second."])
    expect(chat_page.locator("#offline")).to_be_hidden()
    token_page.get_by_label("Name").fill("script")
    token_page.get_by_role("button", name="Make a token").click()
    expect(token_page.locator("#secret")).to_be_visible()


def test_role_change_rerenders_page(tenant, open_page):
    run = tenant.start_run(Reply("Done.", latch=Latch()))
    member = tenant.create_user(Role.VIEWER)
    page = open_live_page(open_page, member, f"/runs/{run.ref}/")
    member.user.memberships.update(role=Role.MEMBER)
    page.get_by_role("button", name="Note to run").click()
    page.keyboard.type("Half typed")
    member.user.memberships.update(role=Role.VIEWER)
    expect(page.get_by_role("button", name="Note to run")).to_have_count(0)
    expect(page.get_by_label("Unsent text")).to_have_value("Half typed")
    run.post_action("kill")


def test_deleting_run_clears_all_its_open_pages(tenant, open_page):
    run = tenant.run_agent(Reply("Private answer."), goal="Private goal.")
    other_run = tenant.run_agent(Reply("Done."))
    context = open_live_page(open_page, tenant.owner, f"/runs/{run.ref}/?tab=events").context
    paths = [f"/runs/{run.ref}/{tab}/" for tab in ("timeline", "report", "steps")]
    for path in (*paths, f"/chats/{run.conversation}/", f"/compare/?a={other_run.ref}&b={run.ref}"):
        context.new_page().goto(path)
        expect(context.pages[-1].locator("body[data-live]")).to_contain_text("Private answer.")
    tenant.owner.delete(run.path)
    for page in context.pages:
        expect(page.locator("#offline")).to_contain_text("This was deleted")
        expect(page.locator("body")).not_to_contain_text("Private")
        expect(page.locator("#inspector")).to_be_hidden()
        expect(page).to_have_title("Not available · Runsite")


def test_deleted_turn_is_removed_from_chat_and_inspector(tenant, open_page):
    first_turn = tenant.run_agent(Reply("First."), Reply("Second."), mode="chat", goal="Private goal.")
    tenant.owner.send_message(first_turn.conversation, "And?").wait_until_ended()
    page = open_live_page(open_page, tenant.owner, f"/chats/{first_turn.conversation}/?inspect={first_turn.ref}")
    expect(page.locator("#inspector")).to_be_visible()
    tenant.owner.delete(first_turn.path)
    expect(page.locator(".answer .prose")).to_have_text(["Second."])
    expect(page.locator("#inspector")).to_be_hidden()
    expect(page).to_have_title(f"{first_turn.agent} · Runsite")


def test_role_change_keeps_attachments_and_fields_without_storing_secrets(tenant, open_page):
    agent = tenant.project.agents.get(name=tenant.create_agent(Reply("Done.")))
    admin = tenant.create_user(Role.MEMBER, admin=True)
    composer = open_live_page(open_page, admin, f"/?agent={agent.pk}")
    model_form, key_form, token_page = (composer.context.new_page() for _ in range(3))
    composer.click("label:has(#mode-chat)")
    composer.set_input_files("#files", {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"Attached text."})
    expect(composer.locator("#attached")).to_contain_text("notes.txt")
    for page in (model_form, key_form):
        page.goto("/models/new/")
        page.get_by_label("Provider", exact=True).select_option("anthropic")
        page.get_by_label("Model id").fill("half-typed")
    key_form.get_by_label("API key").fill("dummy-key")
    token_page.goto("/tokens/")
    token_page.get_by_label("Name").fill("script")
    token_page.get_by_role("button", name="Make a token").click()
    expect(token_page.locator("body[data-live] #secret")).to_be_visible()

    with composer.expect_event("load"), model_form.expect_event("load"):
        admin.user.memberships.update(role=Role.ADMIN)
    expect(model_form.get_by_label("Model id")).to_have_value("half-typed")
    expect(model_form.get_by_label("Model id")).to_be_focused()
    expect(model_form.get_by_label("Provider", exact=True)).to_have_value("anthropic")
    for page in (key_form, token_page):
        expect(page.locator("body[data-live] #offline")).to_contain_text("Your role has changed")
    expect(key_form.get_by_label("API key")).to_have_value("dummy-key")
    assert "dummy-key" not in key_form.evaluate("JSON.stringify([sessionStorage, localStorage])")
    expect(token_page.locator("#secret")).to_be_visible()
    expect(composer.locator("#attached")).to_contain_text("notes.txt")
    expect(composer.locator("#mode-chat")).to_be_checked()
    composer.fill("#text", "Read it.")
    composer.click("#send-button")
    expect(composer.locator(".answer .prose")).to_have_text("Done.")
    assert "Attached text." in str(tenant.script.requests[0])


def test_only_server_admin_sees_trust_button(tenant, open_page):
    run = tenant.run_agent(ErrorReply(400))
    tenant.project.runs.update(reason="Trust it with `runsite trust agent`.")
    for client, expected_count in ((tenant.owner, 0), (tenant.create_user(admin=True), 1)):
        page = open_live_page(open_page, client, f"/runs/{run.ref}/")
        expect(page.get_by_role("button", name="Trust and continue")).to_have_count(expected_count)
