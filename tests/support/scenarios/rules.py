"""Setting a project's tool rules."""

from runsite.accounts.models import Role


def set_tool_rules(tenant, **rules):
    """Set the rule of each named tool. `others` sets the rule for all remaining tools."""
    form = {f"tool:{name.replace('others', '*')}": value for name, value in rules.items()}
    response = tenant.create_user(Role.ADMIN).create_page_client().post(f"/projects/{tenant.project}/tools/", data=form)
    assert response.status_code == 200
