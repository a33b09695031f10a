from django.db import migrations

# Text that is not ASCII is now split into other lexemes. Rewinding a run's bookmark makes the background indexer
# read it again, and its old entries serve until they are replaced.
REWIND_BOOKMARKS = """
WITH rewound AS (
    UPDATE runs_bookmark SET seq = 0
    WHERE run_id IN (SELECT run_id FROM runs_searchentry WHERE words::text ~ '[^ -~]')
    RETURNING run_id
)
UPDATE runs_run SET catalogued = false WHERE id IN (SELECT run_id FROM rewound)
"""


class Migration(migrations.Migration):
    dependencies = [("runs", "0010_assumed_cost_and_synthesis_holds")]

    operations = [migrations.RunSQL(REWIND_BOOKMARKS, migrations.RunSQL.noop)]
