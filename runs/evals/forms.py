"""The parameters of the eval pages."""

from django.core.exceptions import ValidationError

from runs.evals.models import Evaluation
from runsite.lib.forms import LenientIntegerField, RequestForm, TextField


class DeleteCaseForm(RequestForm):
    case_id = LenientIntegerField(default=0)

    parameter_names = {"case_id": "remove"}


class CaseForm(RequestForm):
    input = TextField()
    expected = TextField()
    tags = TextField()


class EvaluationForm(RequestForm):
    scorer = TextField()
    judge = TextField()
    model = TextField()
    tag = TextField(strip=True)

    def clean_scorer(self) -> str:
        if self.cleaned_data["scorer"] not in Evaluation.Scorer.values:
            raise ValidationError("Choose how answers are scored.")
        return self.cleaned_data["scorer"]

    def clean_judge(self) -> str:
        return self.cleaned_data["judge"] if self.cleaned_data.get("scorer") == Evaluation.Scorer.JUDGE else ""
