from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("accounts", "0006_assumed_cost_and_synthesis_holds")]

    operations = [
        migrations.RenameField("user", "most_runs", "max_concurrent_runs"),
        migrations.RenameField("user", "emails_needs", "email_on_interrupt"),
        migrations.RenameField("user", "emails_ends", "email_on_run_end"),
        migrations.RenameField("project", "most_runs", "max_concurrent_runs"),
        migrations.RenameField("invitation", "by", "inviter"),
    ]
