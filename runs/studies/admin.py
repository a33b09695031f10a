"""Studies' evaluations and verdicts in the admin console."""

from django.contrib import admin

from runs.admin.base import RecordAdmin
from runs.studies.models import Evaluation, Verdict


@admin.register(Evaluation)
class EvaluationAdmin(RecordAdmin):
    list_display = ["number", "study", "stage", "namespace", "value", "counts", "at"]
    list_select_related = ["study__run", "stage"]
    search_fields = ["=study__run__ref"]
    exclude = ["digest"]


@admin.register(Verdict)
class VerdictAdmin(RecordAdmin):
    list_display = ["hypothesis", "hypothesis__study", "hypothesis__statement", "verdict", "belief", "ruling", "at"]
    list_select_related = ["hypothesis__study__run"]
    search_fields = ["=hypothesis__study__run__ref", "hypothesis__statement"]
    exclude = ["key"]
