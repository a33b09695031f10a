"""Publishing agent revisions through the REST API."""

from runsite.accounts.models import Role


def test_reposting_agent_publishes_next_revision(tenant):
    first_revision, second_revision = (
        tenant.owner.request_json("agents/", name="a", files={"config.yaml": f"instructions: v{version}"})
        for version in (1, 2)
    )
    assert first_revision["revision"] == 1
    assert second_revision["revision"] == 2
    assert first_revision["id"] == second_revision["id"]
    assert {agent["name"] for agent in tenant.owner.get_all("agents/")} == {"general", "demo", "a"}


def test_invalid_config_reports_line_and_publishes_nothing(tenant):
    response = tenant.owner.post("agents/", json={"name": "a", "files": {"config.yaml": "name: a\ntool: []"}})
    assert response.status_code == 400
    assert response.json()["problems"][0]["line"] == 2
    for files in ({"notes.md": ""}, {"config.yaml": "name: a", "../up": ""}, {"config.yaml": "name: a", "/root": ""}):
        assert tenant.owner.post("agents/", json={"name": "a", "files": files}).status_code == 400
    assert not tenant.project.agents.filter(name="a").exists()


def test_user_in_two_projects_must_specify_project(tenant):
    other_project = tenant.create_non_member().user.memberships.get().project
    other_project.memberships.create(user=tenant.owner.user, role=Role.MEMBER)
    assert "`project`" in tenant.owner.post("runs/", json={"agent": "demo", "goal": "Go."}).json()["detail"]
    assert tenant.owner.start_run("demo", project=other_project.name).project == other_project.name
