"""The parameters of the wallet and usage pages."""

from datetime import timedelta
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone

from runs.usage.aggregation import GROUPS
from runsite.lib.errors import InvalidRequestError
from runsite.lib.forms import FlagField, LenientChoiceField, RequestForm, UsdField

DEFAULT_PERIOD_DAYS = 30
MAX_PERIOD_DAYS = 731
# Maps each metric of the chart to its attribute of `UsageTotals`.
METRIC_ATTRIBUTES = {"cost": "total_usd", "tokens": "tokens", "failures": "failed_runs", "latency": "latency"}


class WalletForm(RequestForm):
    action = LenientChoiceField(["limit", "allowance", "top-up"])
    amount = UsdField()

    parameter_names = {"action": "do"}


class UsageFilterForm(RequestForm):
    """The period, the filters and the chart's options. The cleaned `since` and `until` are always dates."""

    since = forms.DateField(required=False)
    until = forms.DateField(required=False)
    project = forms.CharField(required=False)
    day = forms.DateField(required=False)
    person = forms.CharField(required=False)
    agent = forms.CharField(required=False)
    model = forms.CharField(required=False)
    failed = FlagField()
    group_by = LenientChoiceField(GROUPS)
    metric = LenientChoiceField(METRIC_ATTRIBUTES)

    parameter_names = {"group_by": "by", "metric": "show"}

    def clean(self) -> dict[str, Any]:
        if self.errors:  # One message replaces those of the fields.
            raise InvalidRequestError("Write dates like 2027-01-31, and names as they are shown.")
        until = self.cleaned_data["until"] or timezone.now().date()
        # The default period cannot begin before `date.min`.
        since = self.cleaned_data["since"] or until - timedelta(days=min(DEFAULT_PERIOD_DAYS, until.toordinal()) - 1)
        if not 0 <= (until - since).days < MAX_PERIOD_DAYS:
            raise ValidationError(f"The period must run forwards, for at most {MAX_PERIOD_DAYS} days.")
        return {**self.cleaned_data, "since": since, "until": until}
