"""The chat page: composer, branches, comparison and inspector."""

import re

from playwright.sync_api import expect

from tests.support.clients import TOOLS_WITH_APPROVAL, decide_approval
from tests.support.mocks.http_server import Latch, Reply, call_tool
from tests.support.pages import assert_matches_reloaded_page

COUNTER_AGENT_CODE = """
import time
def chat(message, session):
    session.state["n"] = session.state.get("n", 0) + 1
    yield f"**{message.text.splitlines()[0]}** is {session.state['n']} {[file.name for file in message.attachments]}"
    time.sleep(60 * (message.text == "slow"))
"""
DISPATCH_FILE_EVENT = """([how, name, size]) => {
    const data = new DataTransfer();
    data.items.add(new File(["x".repeat(size)], name));
    const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
    document.getElementById("text").dispatchEvent(new (how === "drop" ? DragEvent : ClipboardEvent)(how, options));
}"""


def open_chat(tenant, open_page, *replies, **options):
    run = tenant.run_agent(*replies, mode="chat", **options)
    page = open_page(tenant.owner.create_login_url(), f"/chats/{run.conversation}/")
    expect(page.locator("body[data-live]")).to_be_attached()
    return run, page


def send_message(page, text):
    expect(page.locator("#send-button")).to_be_enabled()
    page.locator("#text").fill(text)
    page.locator("#text").press("Enter")


def test_composer_keyboard_shortcuts_and_state_editor(tenant, open_page):
    _, page = open_chat(tenant, open_page, code=COUNTER_AGENT_CODE)
    page.keyboard.type("one")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("two")
    page.keyboard.press("Enter")
    expect(page.locator(".user-message").last).to_have_js_property("textContent", "one\ntwo")
    expect(page.locator(".answer .prose").last).to_have_text("one is 2 []")
    page.locator("#text").fill("kept")
    page.get_by_role("button", name="State").click()
    page.locator("#dialog textarea").fill('{"n": 40')
    page.get_by_role("button", name="Save state").click()
    expect(page.locator("#dialog #error-message")).to_contain_text("not valid JSON")
    page.locator("#dialog textarea").fill('{"n": 40}')
    page.get_by_role("button", name="Save state").click()
    expect(page.locator("#dialog")).to_be_hidden()
    expect(page.locator("#text")).to_have_value("kept")
    send_message(page, "slow")
    expect(page.locator(".stream strong")).to_have_text("slow")
    page.keyboard.press("Escape")
    expect(page.locator(".answer .prose").last).to_have_text("slow is 41 []")
    expect(page.locator(".run-totals").last).to_contain_text("Stopped")


def test_files_are_attached_by_picker_drop_and_paste_and_are_validated(tenant, open_page):
    _, page = open_chat(tenant, open_page, code=COUNTER_AGENT_CODE)
    page.locator("#files").set_input_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"})
    for count, (event_type, name) in enumerate([("drop", "b.txt"), ("paste", "c.csv")], 1):
        expect(page.locator("#attached li")).to_have_count(count)
        page.evaluate(DISPATCH_FILE_EVENT, [event_type, name, 5])
    page.evaluate(DISPATCH_FILE_EVENT, ["drop", "large.txt", 11 * 2**20])
    expect(page.locator("#error-message")).to_have_text("large.txt is larger than 10 MB.")
    page.locator("#files").set_input_files({"name": "run.txt", "mimeType": "text/plain", "buffer": b"\x7fELF\0\0\0"})
    expect(page.locator("#error-message")).to_contain_text("run.txt is not text")
    send_message(page, "Files")
    expect(page.locator(".answer .prose").last).to_have_text("Files is 2 ['a.txt', 'b.txt', 'c.csv']")


def test_replay_and_edit_create_branches_that_can_be_switched_and_compared(tenant, open_page):
    run, page = open_chat(
        tenant, open_page, Reply("It is blue."), Reply("Later."), Reply("It is green."), Reply("Edited.")
    )
    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    answers = page.locator(".answer .prose")
    send_message(page, "And then?")
    expect(answers).to_have_text(["It is blue.", "Later."])
    assert_matches_reloaded_page(page)
    page.get_by_role("button", name="Replay").first.click()
    expect(answers).to_have_text(["It is green."])
    page.get_by_role("button", name="Edit").click()
    page.locator("#dialog textarea").fill("Other words.")
    page.get_by_role("button", name="Send as a new branch").click()
    for tab in (page, other_tab):
        expect(tab.locator(".user-message, .answer .prose, .versions span")).to_have_text(
            ["Other words.", "Edited.", "3 / 3"]
        )
    assert_matches_reloaded_page(page)
    for expected_answers in (["It is green."], ["It is blue.", "Later."]):
        page.get_by_role("button", name="Previous branch").click()
        expect(answers).to_have_text(expected_answers)
    page.get_by_role("button", name="Next branch").click()
    expect(answers).to_have_text(["It is green."])
    tenant.owner.request_json(f"conversations/{run.conversation}/", "PATCH", shared=True)
    reader = open_page(tenant.create_user().create_login_url(), "/chats/?q=later")
    reader.locator(".listing a").click()
    expect(reader.locator(".answer .prose")).to_have_text(["It is blue.", "Later."])
    reader.get_by_role("link", name="Next branch").click()
    expect(reader.locator(".answer .prose")).to_have_text(["It is green."])
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == "It is green."
    page.get_by_role("link", name="Compare").click()
    expect(page.locator(".answers :is(del, ins)")).to_have_text(["blue.", "green."])


def test_fork_from_card_opens_comparison(tenant, open_page):
    def echo_last_message(body):
        return Reply(f"So {body['messages'][-1]['content']}")

    run, page = open_chat(tenant, open_page, call_tool("calculator", expression="6 * 7"), echo_last_message)
    page.locator(".card summary").click()
    page.get_by_role("link", name="Inspect or fork").click()
    page.get_by_text("Fork from here").click()
    page.get_by_label("This call's result").fill("43")
    page.get_by_role("button", name="Fork and compare").click()
    expect(page.locator(".answers td").last).to_have_text("So 43")
    expect(page.locator(".call.differs")).to_contain_text("(given by hand) 43")
    expect(page.get_by_role("row", name="Steps")).to_contain_text("3 (2 reused)")
    tenant.owner.request_json(
        "agents/", files={"config.yaml": f"name: {run.agent}\nmodel: {run.model}\ninstructions: New words"}
    )
    page.goto(f"/compare/?a={run.ref}&b={tenant.owner.start_run(run.agent).wait_until_ended().ref}")
    expect(page.locator(".diff .added").last).to_have_text("+instructions: New words")


def test_inspector_updates_live_and_url_tracks_selection(tenant, open_page):
    code = """
    def chat(message, session):
        with session.stage("plan"):
            session.state["plan"] = session.model("Plan.")
            session.state["api_key"] = "open-sesame"
        with session.stage("act"):
            session.log("A needle")
            return session.call("echo", text="hi")
    """
    latch = Latch()
    run = tenant.start_run(Reply("Short.", latch=latch), code=code, mode="chat", tools=TOOLS_WITH_APPROVAL)
    page = open_page(
        tenant.owner.create_login_url(), f"/chats/{run.conversation}/", viewport={"width": 1400, "height": 800}
    )
    page.get_by_role("link", name="Inspect").click()
    inspector = page.locator("#inspector")
    graph_group = page.locator("#graph > g")
    expect(inspector.locator(".node.model.running")).to_be_visible()
    initial_transform = graph_group.get_attribute("transform")
    page.get_by_role("button", name="Zoom in").click()
    zoomed_transform = graph_group.get_attribute("transform")
    page.locator("#graph").drag_to(
        page.locator("#graph"), source_position={"x": 9, "y": 400}, target_position={"x": 49, "y": 440}
    )
    panned_transform = graph_group.get_attribute("transform")
    assert len({initial_transform, zoomed_transform, panned_transform}) == 3
    latch.release()
    decide_approval(tenant.owner, run.wait_for_pending("approvals")[0])
    inspector.locator(".node.tool.completed").click()
    expect(inspector.locator("#selection")).to_contain_text("text: hi")
    assert graph_group.get_attribute("transform") == panned_transform
    inspector.get_by_role("link", name="Timeline").click()
    expect(inspector.locator(".bars > a")).to_have_count(5)
    page.reload()
    expect(inspector.locator(".bars [aria-current]")).to_contain_text("echo")
    inspector.get_by_role("link", name="Events").click()
    page.get_by_label("Any tool").select_option("echo")
    expect(inspector.locator(".lines li").first).to_contain_text("echo waits")
    page.get_by_label("Any tool").select_option("")
    page.get_by_label("Any stage").select_option("act")
    page.get_by_label("Filter by text").press_sequentially("NEEDLE", delay=30)
    expect(inspector.locator(".lines li")).to_have_text([re.compile(r"act\s+A needle")])
    inspector.get_by_role("link", name="State").click()
    expect(inspector.locator(".changes").nth(1)).to_have_text('added plan "Short." added api_key "***"')
    inspector.get_by_role("link", name="Cost").click()
    expect(inspector.get_by_role("row", name=run.model).first).to_contain_text("$0.0003")
    inspector.get_by_role("link", name="Open in Runs").click()
    expect(page.locator(".tabs [aria-current=true]")).to_have_text("Cost")
    page.keyboard.press("Escape")
    expect(inspector).to_be_hidden()


def test_chat_can_be_renamed_shared_searched_unshared_and_deleted(tenant, open_page):
    run, page = open_chat(tenant, open_page, Reply("Parsnips."))

    def save_settings(title, shared):
        page.get_by_role("button", name="Rename, share").click()
        page.get_by_label("Title").fill(title)
        page.get_by_label("Everyone in").set_checked(shared)
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator("#chat-title")).to_contain_text(title)

    save_settings("Roots", shared=True)
    reader = open_page(tenant.create_user().create_login_url(), "/chats/?q=parsnips")
    reader.get_by_role("link", name="Roots").click()
    expect(reader.locator("body[data-live] .answer .prose")).to_have_text("Parsnips.")
    expect(reader.locator("#composer").or_(reader.get_by_role("button", name="Replay"))).to_have_count(0)
    save_settings("Mine", shared=False)
    expect(reader.locator("#offline")).to_contain_text("no longer updates")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Rename, share").click()
    page.get_by_role("button", name="Delete chat").click()
    page.wait_for_url("**/")
    expect(page.locator("#sidebar-chats")).not_to_contain_text("Mine")
    assert tenant.owner.get(run.path).status_code == 404
