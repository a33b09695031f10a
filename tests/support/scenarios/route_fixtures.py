"""One object of every type that a URL can refer to."""

from types import SimpleNamespace

from agents.models import McpServer, Memory
from runs.models import Run
from runsite.accounts import members
from runsite.accounts.models import Role
from tests.support.clients import TOOLS_WITH_APPROVAL, make_node, make_unique_name
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.scenarios import studies


def create_route_fixtures(tenant):
    """Create a completed run with a private follow-up, a study, a workflow and parked runs. Returns their ids."""
    owner = tenant.owner
    waiting_agent_code = "async def chat(message, session):\n  return str(await session.wait_for('go'))"
    approval = tenant.start_run(call_tool("echo", text="a"), Reply("Done."), tools=TOOLS_WITH_APPROVAL)
    question = tenant.start_run(call_tool("ask_person", question="Which?"), Reply("Done."), interactive=True)
    event = tenant.start_run(Reply("Unused."), code=waiting_agent_code)
    delegation = studies.call_delegate(studies.call_evaluate(0, 1, 2, 3), hypotheses=[1])
    turns = (
        studies.call_state_hypothesis(),
        delegation,
        studies.call_record_verdict(1, "falsified", 0.1, "worker.1"),
        studies.call_write_deliverable(studies.COUNT_ROWS_CODE),
    )
    study = studies.start_study(tenant, *turns, studies.SUBMIT_CALL, funnel=["ok"]).wait_until_ended()
    workflow_run = owner.start_run(
        tenant.create_workflow("def a(node):\n  return {'out': 1}", make_node("a", "out"))
    ).wait_until_ended()
    run = tenant.run_agent(call_tool("artifact_write", name="a.md", content="A"), Reply("Done."))
    turn = owner.send_message(run.conversation, "And?").wait_until_ended()
    owner.request_json(f"agents/{run.agent}/cases/", jsonl='{"id": "a", "input": "Hi", "expected": "Done"}')
    tenant.set_secret(run.agent, "S", "a-long-value")
    agent = tenant.project.agents.get(name=run.agent)
    return SimpleNamespace(
        project=tenant.project.name,
        agent=run.agent,
        editor=f"/agents/{tenant.project}/{run.agent}/",
        run=run.ref,
        turn=turn.ref,
        study=study.ref,
        flow=workflow_run.ref,
        flow_agent=workflow_run.agent,
        node=workflow_run.get_list("stages")[1]["id"],
        delegation=study.get_list("stages")[1]["id"],
        parked=approval.ref,
        chat=run.conversation,
        artifact=run.get_list("artifacts")[0]["id"],
        attachment=run.get_messages()[1]["files"][0]["id"],
        approval=approval.wait_for_pending("approvals")[0]["id"],
        question=question.wait_for_pending("questions")[0]["id"],
        event=event.wait_until_parked().waits_for[0]["id"],
        evaluation=owner.request_json(f"agents/{run.agent}/evaluations/", scorer="contains")["evaluation"]["id"],
        model=tenant.model["id"],
        spare_model=tenant.add_model() and tenant.model["id"],
        other_model=tenant.add_model() and tenant.model["id"],
        mcp=McpServer.objects.create(name=make_unique_name("mcp"), command="true").pk,
        memory=Memory.objects.create(user=owner.user, agent=agent, key="k", text="Text.").pk,
        token=owner.user.tokens.create(name="spare", digest=make_unique_name("digest")).pk,
        wallet=tenant.project.wallet.pk,
        own_wallet=owner.user.wallet.pk,
        membership=tenant.create_user(Role.VIEWER).user.memberships.get().pk,
        invitation=members.create_invitation(tenant.project, Role.VIEWER, "", user=tenant.create_user(Role.ADMIN).user),
        ids=dict(Run.objects.filter(project=tenant.project).values_list("ref", "pk")),
    )
