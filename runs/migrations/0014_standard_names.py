from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0013_run_trigger")]

    operations = [
        migrations.RemoveIndex("run", "runs_to_catalogue"),
        migrations.RemoveConstraint("note", "note_has_one_author"),
        migrations.RemoveIndex("ask", "held_answers"),
        migrations.RenameModel("Ask", "Interrupt"),
        migrations.RenameModel("Doubt", "OrphanCandidate"),
        migrations.RenameModel("Notice", "Notification"),
        migrations.RenameModel("Bookmark", "IndexCursor"),
        migrations.RenameModel("StartKey", "IdempotencyKey"),
        migrations.RenameField("run", "mail", "inbox_version"),
        migrations.RenameField("run", "writes", "commit_count"),
        migrations.RenameField("run", "crashes", "crash_count"),
        migrations.RenameField("run", "strikes", "isolated_crash_count"),
        migrations.RenameField("run", "catalogued", "indexed"),
        migrations.RenameField("interrupt", "by", "user"),
        migrations.RenameField("interrupt", "held_until", "undo_until"),
        migrations.RenameField("note", "by", "user"),
        migrations.RenameField("ledgerentry", "by", "user"),
    ]
