from django.db import migrations


class Migration(migrations.Migration):
    """Hand the eval tables, with their rows, to `runs.evals`, whose first migration declares their models."""

    dependencies = [("chat", "0009_standard_names")]

    operations = [
        migrations.SeparateDatabaseAndState(
            database_operations=[
                migrations.AlterModelTable("case", "evals_case"),
                migrations.AlterModelTable("evaluation", "evals_evaluation"),
                migrations.AlterModelTable("outcome", "evals_outcome"),
            ],
            state_operations=[
                migrations.DeleteModel("Outcome"),
                migrations.DeleteModel("Evaluation"),
                migrations.DeleteModel("Case"),
            ],
        ),
    ]
