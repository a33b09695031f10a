"""The parameters of a study's tabs."""

from collections.abc import Iterable

from django.http import QueryDict

from runsite.lib.forms import LenientChoiceField, OffsetForm, RequestForm, TextField

HYPOTHESIS_FILTERS = ("all", "open", "closed", "retracted")
DATA_SECTIONS = {"best": "Best so far", "funnel": "Stage funnel", "store": "Store"}


class HypothesesForm(OffsetForm):
    show = LenientChoiceField(HYPOTHESIS_FILTERS)


class DataForm(RequestForm):
    section = LenientChoiceField(DATA_SECTIONS)

    parameter_names = {"section": "part"}


class ChartForm(RequestForm):
    x = LenientChoiceField(["number", "time"])
    y = LenientChoiceField(["auto", "linear", "log"])


class StoreForm(OffsetForm):
    """A page of the store, sorted by one of `column_labels`."""

    namespace = TextField(keep_newlines=True)
    order = LenientChoiceField(["up", "down"])

    def __init__(self, data: QueryDict, *, column_labels: Iterable[str]) -> None:
        super().__init__(data)
        self.fields["sort"] = LenientChoiceField(column_labels)


class DeliverableForm(RequestForm):
    version = LenientChoiceField(["stored", "re-executed"])
