from django.db import migrations

# The table of Django's database cache, as `createcachetable` makes it.
TABLE = """
CREATE TABLE accounts_throttle (cache_key varchar(255) PRIMARY KEY, value text NOT NULL, expires timestamptz NOT NULL);
CREATE INDEX accounts_throttle_expires ON accounts_throttle (expires);
"""


class Migration(migrations.Migration):
    dependencies = [("accounts", "0003_teams")]
    operations = [migrations.RunSQL(TABLE, "DROP TABLE accounts_throttle")]
