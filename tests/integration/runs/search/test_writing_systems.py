"""Search in scripts without spaces, through the real index."""

from importlib import import_module

from django.db import connection

from runs.models import Run, SearchEntry
from runs.search import queries
from runsite.accounts.models import Role
from tests.support.clients import make_unique_name
from tests.support.mocks.http_server import Reply, call_tool
from tests.support.scenarios.search import search_locations
from tests.support.waiting import wait_until


def run_reindex_migration(name):
    """Run the SQL of the migration `name`, which predates the current names of a table and a column."""
    sql = import_module(f"runs.migrations.{name}").REWIND_BOOKMARKS
    with connection.cursor() as cursor:
        cursor.execute(sql.replace("runs_bookmark", "runs_indexcursor").replace("catalogued", "indexed"))


def test_terms_match_in_order_and_viewer_matches_only_card_text(tenant):
    text = f"在北京工作 {'filler ' * 1000} 在广州学习"
    tenant.run_agent(call_tool("echo", text=text), Reply("ये किताबें हैं"), goal="我住在上海市。ฉันอยู่ที่กรุงเทพมหานคร")
    wait_until(lambda: search_locations(tenant.owner, "किताब") == ["Answer"])
    viewer = tenant.create_user(Role.VIEWER)
    for query in ("上海", "海", "住在上海", "กรุงเทพ"):
        assert search_locations(viewer, query) == ["Goal"], query
    assert search_locations(tenant.owner, "海上") == []
    assert search_locations(tenant.owner, "广州") == ["Card 1, echo"]
    assert search_locations(viewer, "北京") == ["Card 1, echo"]
    assert search_locations(viewer, "广州") == []


def test_match_is_found_after_page_of_bigram_false_positives(tenant):
    false_positives = [("echo", {"text": f"上海，海大，大学 {number}"}) for number in range(queries.PAGE_SIZE + 2)]
    tenant.run_agent(Reply("", false_positives), Reply("Done."), goal="上海大学")
    wait_until(lambda: search_locations(tenant.owner, "done"))
    assert search_locations(tenant.owner, "上海大学") == ["Goal"]


def test_migration_reindexes_entries_in_previous_format(tenant):
    run = tenant.run_agent(Reply("Done."), goal="上海")
    wait_until(lambda: search_locations(tenant.owner, "上海") and Run.objects.get(pk=run.id).indexed)
    SearchEntry.objects.filter(run=run.id, part="goal").update(words="'上':1 '海':1")
    assert search_locations(tenant.owner, "上海") == []
    run_reindex_migration("0011_reindex_search")
    wait_until(lambda: search_locations(tenant.owner, "上海") == ["Goal"])


def test_migration_reindexes_entries_without_stems(tenant):
    run = tenant.run_agent(Reply("Done."), goal="Погода в Москве")
    wait_until(
        lambda: search_locations(tenant.owner, "погоды Москва") == ["Goal"] and Run.objects.get(pk=run.id).indexed
    )
    SearchEntry.objects.filter(run=run.id, part="goal").update(words="'погода':1 'в':1 'москве':1")
    assert search_locations(tenant.owner, "Москва") == []
    run_reindex_migration("0012_index_stems")
    wait_until(lambda: search_locations(tenant.owner, "Москва") == ["Goal"])


def test_admin_search_requires_term_characters_in_order(tenant):
    marker = make_unique_name("marker")
    calls = [("echo", {"text": f"{marker} {text}"}) for text in ("上海大学", "上海，海大，大学")]
    tenant.run_agent(Reply("", calls), Reply("Done."))
    wait_until(lambda: len(search_locations(tenant.owner, marker)) == 2)
    admin_client = tenant.create_user(admin=True).create_page_client()
    for term, expected_count in (("上海", 2), ("上海大学", 1), ("海上", 0)):
        page = admin_client.get("/admin/runs/step/", params={"q": f"{marker} {term}"})
        assert page.text.count('<th class="field-') == expected_count, term
