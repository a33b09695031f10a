"""The parameters of the notification settings."""

from runsite.lib.forms import FlagField, LenientIntegerField, RequestForm, TextField, TextListField


class EmailSettingsForm(RequestForm):
    on_interrupt = FlagField()
    on_run_end = FlagField()

    parameter_names = {"on_interrupt": "needs", "on_run_end": "ended"}


class WebhookForm(RequestForm):
    """A new webhook, or the id of one to delete."""

    deleted_id = LenientIntegerField()
    url = TextField(strip=True)
    format = TextField()
    kinds = TextListField()

    parameter_names = {"deleted_id": "remove"}
