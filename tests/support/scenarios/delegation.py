"""Scripted agents that delegate tasks."""

from tests.support.mocks.http_server import Reply


def reply_by_turn(*replies):
    """Return a reply function for a model that several stages share. Each stage gets `replies` in order."""

    def get_reply(body):
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        reply = replies[min(turn, len(replies) - 1)]
        return reply(body) if callable(reply) else reply

    return get_reply


def reply_with_report(body):
    return Reply(f"Report on {body['messages'][0]['content'].rpartition(' ')[2]}")


def start_delegating_run(tenant, delegate, tasks, *later_replies, wait=True, **config):
    """Start an agent whose first reply delegates each of `tasks` to `delegate`, followed by `later_replies`.

    The delegate's model script must be the latest one. It is kept as `tenant.delegate_script`.
    """
    tenant.delegate_script = tenant.script
    delegate_calls = Reply(
        calls=[("delegate", {"agent": delegate, "task": f"Do {task}", "wait": wait}) for task in tasks]
    )
    return tenant.start_run(delegate_calls, *later_replies or [Reply("All done.")], delegates=[delegate], **config)


def get_delegation_states(run):
    return [stage["state"] for stage in run.get_list("stages")[1:]]
