"""The forms of the pages for signing in, tokens and projects."""

from typing import Any

from allauth.account.forms import ResetPasswordForm
from allauth.account.models import EmailAddress
from django import forms
from django.contrib.auth.forms import UserCreationForm
from django.core.exceptions import ValidationError
from django.core.mail import mailers
from django.http import HttpRequest

from runsite.accounts.adapters import translate_smtp_errors
from runsite.accounts.models import Role, User
from runsite.lib.formatting import truncate_line
from runsite.lib.forms import FlagField, LenientIntegerField, RequestForm, TextField

MAX_INVITATION_NOTE_LENGTH = 100


class VerifiedEmailResetPasswordForm(ResetPasswordForm):
    """allauth also matches unverified addresses, and a mistyped one would give its owner the account."""

    def clean_email(self) -> str:
        email: str = super().clean_email()
        addresses = EmailAddress.objects.filter(email=email.lower(), verified=True, user__is_active=True)
        self.users = [address.user for address in addresses]
        return email

    def save(self, request: HttpRequest, **kwargs: Any) -> str:
        if not self.users:
            # Connect anyway, so that an SMTP outage does not reveal which addresses have an account.
            with translate_smtp_errors(), mailers.default:
                pass
        return super().save(request, **kwargs)


class SignupForm(UserCreationForm[User]):
    class Meta:
        model = User
        fields = ["username"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for field in self.fields.values():
            field.help_text = ""


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100)
    days = forms.IntegerField(min_value=1, max_value=3650, required=False)


class ProjectForm(RequestForm):
    name = TextField(strip=True)


class MembershipForm(RequestForm):
    """The cleaned `role` is None if the member is to be removed."""

    remove = FlagField()
    role = LenientIntegerField()

    def clean_role(self) -> Role | None:
        return None if self.cleaned_data["remove"] else _to_role(self.cleaned_data["role"])


class InvitationForm(RequestForm):
    """A new invitation, or the id of one to revoke."""

    revoked_id = LenientIntegerField()
    role = LenientIntegerField()
    note = TextField()

    parameter_names = {"revoked_id": "withdraw"}

    def clean_role(self) -> Role | None:
        return None if self.cleaned_data["revoked_id"] else _to_role(self.cleaned_data["role"])

    def clean_note(self) -> str:
        return truncate_line(self.cleaned_data["note"], MAX_INVITATION_NOTE_LENGTH)


def _to_role(value: int | None) -> Role:
    if value is None or value not in Role.values:
        raise ValidationError("Choose a role.")
    return Role(value)
