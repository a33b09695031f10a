"""The parameters of the conversation pages, the turn menu and the start dialog."""

from typing import Any

from django.core.exceptions import ValidationError

from runs.models import Run
from runsite.lib.forms import (
    FlagField,
    JsonTextField,
    LenientChoiceField,
    LenientIntegerField,
    RequestForm,
    TextField,
    TextListField,
)

MAX_QUERY_LENGTH = 200


class HomeForm(RequestForm):
    agent_id = LenientIntegerField()

    parameter_names = {"agent_id": "agent"}


class ConversationSearchForm(RequestForm):
    query = TextField(truncate=MAX_QUERY_LENGTH)

    parameter_names = {"query": "q"}


class ConversationPageForm(RequestForm):
    """Both fields are run ids. `turn` selects the branch that contains that run."""

    before = LenientIntegerField()
    turn = LenientIntegerField()


class MessageForm(RequestForm):
    agent = TextField()  # `PROJECT/NAME`, for a new conversation.
    text = TextField()
    mode = LenientChoiceField([Run.Mode.AGENT, Run.Mode.CHAT])


class AskWhyForm(RequestForm):
    agent = TextField()
    feeds = FlagField()


class ConversationSettingsForm(RequestForm):
    title = TextField()
    shared = FlagField()


class SwitchBranchForm(RequestForm):
    run_id = LenientIntegerField(default=0)
    redirect = FlagField()

    parameter_names = {"run_id": "run", "redirect": "open"}


class SessionStateForm(RequestForm):
    state = JsonTextField(empty_text="{}")


class RedoForm(RequestForm):
    text = TextField(default=None)


class ForkForm(RequestForm):
    step = LenientIntegerField()
    model = TextField()
    instructions = TextField(default=None)
    result = TextField()


class StartDialogForm(RequestForm):
    """The dialog's query string. `template_ref` is an earlier run to start again."""

    template_ref = TextField()
    revision = LenientIntegerField()

    parameter_names = {"template_ref": "like"}


class StartRunForm(RequestForm):
    goal = TextField()
    reuse_mode = LenientChoiceField(["fresh", "reuse", "only"])
    node_names = TextListField()

    parameter_names = {"reuse_mode": "how", "node_names": "only"}

    def clean_node_names(self) -> Any:
        if self.cleaned_data["reuse_mode"] != "only":
            return []
        if not self.cleaned_data["node_names"]:
            raise ValidationError("Choose at least one node.")
        return self.cleaned_data["node_names"]
