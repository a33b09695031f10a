from django.db import migrations

# Entries now include the stems of their words. Rewinding a run's bookmark makes the background indexer read it again,
# and its old entries serve until they are replaced.
REWIND_BOOKMARKS = """
WITH rewound AS (
    UPDATE runs_bookmark SET seq = 0 WHERE run_id IN (SELECT run_id FROM runs_searchentry) RETURNING run_id
)
UPDATE runs_run SET catalogued = false WHERE id IN (SELECT run_id FROM rewound)
"""


class Migration(migrations.Migration):
    dependencies = [("runs", "0011_reindex_search")]

    operations = [migrations.RunSQL(REWIND_BOOKMARKS, migrations.RunSQL.noop)]
