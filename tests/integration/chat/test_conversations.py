"""The messages that a run adds to its conversation, and follow-up turns."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.mocks.http_server import ErrorReply, Latch, Reply, call_tool

SALES = {"sales.csv": b"region,amount\nNorth,1\nSouth,2\nNorth,3\n"}


def summarize_messages(messages):
    return [(message["role"], message["text"], message["label"]) for message in messages]


def test_run_adds_exactly_two_messages_when_it_ends(tenant):
    latch = Latch()
    goal = "  Two *things*,\n\tplease.  "
    calls = [("echo", {"text": "a"}), ("artifact_write", {"name": "a.md", "content": "A"})]
    run = tenant.start_run(Reply(calls=calls), Reply("Both done.", latch=latch), goal=goal)
    latch.wait_for_requests()
    assert run.get_messages() == []
    latch.release()
    messages = run.wait_until_ended().get_messages()
    assert summarize_messages(messages) == [("user", goal, ""), ("assistant", "Both done.", "Agent Mode · 2 steps")]
    assert messages[1]["run"] == run.id
    assert tenant.owner.get(messages[1]["files"][0]["url"]).text == "A"


def test_assistant_message_contains_reason_when_there_is_no_answer(tenant):
    run = tenant.run_agent(ErrorReply(400, "Unknown model"))
    assert summarize_messages(run.get_messages())[1] == ("assistant", run.reason, "Agent Mode · 0 steps")
    assert "Unknown model" in run.reason


def test_follow_up_sees_answer_and_files_but_no_steps(tenant):
    first_reply = Reply("My plan.", [("echo", {"text": "raw tool data"})], thinking="My reasoning.")
    by_region = call_tool("query_table", sql="SELECT region, sum(amount) FROM sales GROUP BY 1 ORDER BY 1")
    run = tenant.run_agent(
        first_reply, Reply("The total is 6."), by_region, Reply("4 and 2."), goal="Total it.", files=SALES
    )
    turn = tenant.owner.send_message(run.conversation, "Now split that by region").wait_until_ended()
    goal_message, answer, follow_up_message = tenant.script.requests[2]["messages"]
    assert goal_message["content"] == "Total it."
    assert answer == {"role": "assistant", "content": "The total is 6."}
    assert follow_up_message["content"].startswith("Now split that by region")
    assert turn.get_steps("tool")[0]["output"]["result"]["rows"] == [["North", 4], ["South", 2]]
    assert turn.agent == run.agent
    assert turn.mode == "chat"
    assert turn.limits["steps"] == 8
    assert summarize_messages(run.get_messages())[2:] == [
        ("user", "Now split that by region", ""),
        ("assistant", "4 and 2.", ""),
    ]


def test_member_follow_up_is_private_charged_to_member_and_limited_to_visible_data(tenant):
    private_turn = tenant.run_agent(Reply("An answer."), goal="My secret", files={"diary.txt": b"Secret."}, mode="chat")
    run = tenant.owner.start_run(
        private_turn.agent, "Total it.", SALES, conversation=private_turn.conversation
    ).wait_until_ended()
    assert "My secret" in str(tenant.script.requests[-1])
    member = tenant.create_user()
    assert [file["name"] for file in member.get_all(f"{run.path}artifacts/")] == ["sales.csv"]

    conversation = member.request_json(f"{run.path}follow-up/", "POST")["conversation"]
    turn = member.send_message(conversation, "Why?").wait_until_ended()
    assert summarize_messages(turn.get_messages())[:2] == [
        ("user", "Total it.", ""),
        ("assistant", "An answer.", "Agent Mode · 0 steps"),
    ]
    sent_messages = str(tenant.script.requests[-1]["messages"])
    assert "sales.csv" in sent_messages
    assert "My secret" not in sent_messages
    assert "diary" not in sent_messages
    assert [wallet["spent_usd"] for wallet in member.get_all("wallets/") if wallet["user"]] == ["0.0003"]
    assert tenant.owner.get(f"conversations/{conversation}/messages/").status_code == 404
    assert tenant.owner.get(turn.path).status_code == 404
    assert "Why?" in member.create_page_client().get(f"/chats/{conversation}/").text


def test_conversation_allows_one_active_run(tenant):
    latch = Latch()
    run = tenant.run_agent(Reply("Done."), Reply("Again.", latch=latch))
    path = f"conversations/{run.conversation}/messages/"
    with ThreadPoolExecutor() as pool:
        status_codes = list(
            pool.map(lambda index: tenant.owner.post(path, json={"text": f"Try {index}"}).status_code, range(4))
        )
    assert sorted(status_codes) == [201, 409, 409, 409]
    assert len(run.get_messages()) == 3


def test_active_run_cannot_be_followed_up(tenant):
    run = tenant.start_run(Reply("Done.", latch=Latch()))
    assert tenant.create_user().post(f"{run.path}follow-up/").status_code == 409
