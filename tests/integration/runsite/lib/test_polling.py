"""The precompiled checks of periodic jobs."""

from runsite.accounts.models import Project
from runsite.lib.database.polling import has_rows
from tests.support.clients import make_unique_name


def test_query_is_built_once_and_sees_later_rows(server):
    name = make_unique_name("project")
    built_queries = []

    def select_projects():
        built_queries.append(Project.objects.filter(name=name))
        return built_queries[-1]

    assert not has_rows(select_projects)
    Project.objects.create(name=name)
    assert has_rows(select_projects)
    assert len(built_queries) == 1
