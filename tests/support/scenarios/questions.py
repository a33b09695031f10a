"""A scripted agent that asks the user a question."""

from tests.support.mocks.http_server import Reply, call_tool

ASK_YEAR = call_tool("ask_person", question="Which year?")


def start_run_with_question(tenant, *later_replies, **config):
    return tenant.start_run(ASK_YEAR, *later_replies, Reply("Done."), interactive=True, **config)
