"""Receivers of allauth's signals: audit entries, the sign-in time and credential revocation."""

import time
from functools import partial
from typing import Any

from allauth.account import signals as account
from allauth.mfa import signals as mfa
from allauth.socialaccount import signals as social
from django.dispatch import receiver
from django.http import HttpRequest

from runsite.accounts.adapters import SIGNED_IN_AT_SESSION_KEY
from runsite.accounts.credentials import revoke_credentials
from runsite.accounts.models import User
from runsite.accounts.permissions import record_audit_entry

AUDIT_ACTIONS = {
    account.password_changed: "changed the password of",
    account.password_set: "set the password of",
    account.password_reset: "reset the password of",
    account.email_changed: "changed the email address of",
    mfa.authenticator_added: "added a second factor for",
    mfa.authenticator_removed: "removed a second factor of",
    social.social_account_added: "connected single sign-on for",
    social.social_account_removed: "disconnected single sign-on for",
}


def _record_account_change(action: str, **kwargs: Any) -> None:
    user = kwargs.get("user") or kwargs["request"].user
    record_audit_entry(user, action, user)


for signal, action in AUDIT_ACTIONS.items():
    signal.connect(partial(_record_account_change, action), weak=False)


@receiver(account.user_logged_in)
def _store_sign_in_time(request: HttpRequest, **kwargs: Any) -> None:
    request.session[SIGNED_IN_AT_SESSION_KEY] = time.time()


@receiver(account.password_reset)
def _revoke_credentials_on_reset(user: User, **kwargs: Any) -> None:
    revoke_credentials(user, actor=user)
