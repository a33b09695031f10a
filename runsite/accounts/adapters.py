"""django-allauth adapters.

Sign-up requires an invitation or a verified address in an allowed domain. A matching email address never grants access
to an existing account.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core import ratelimit
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest

from runsite.accounts import members, oidc
from runsite.accounts.models import User
from runsite.accounts.permissions import record_audit_entry
from runsite.lib import secrets
from runsite.lib.errors import InvalidRequestError, ServiceUnavailableError

INVITATION_SESSION_KEY = "invitation"  # Holds the digest of the invitation that the visitor opened.
SIGNED_IN_AT_SESSION_KEY = "signed_in_at"
RECENT_SIGN_IN_MINUTES = 10
SUPPRESSED_MESSAGE_TEMPLATES = ("logged_in.txt", "logged_out.txt", "email_confirmation_sent.txt")
logger = logging.getLogger(__name__)


@contextmanager
def translate_smtp_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:  # The base class of smtplib's errors too.
        logger.error("Sending email through RUNSITE_SMTP_URL failed: %r", error)
        raise ServiceUnavailableError(
            "The email was not sent: the mail server is unreachable or rejected it. Try again later, or ask a server "
            "admin to run `runsite doctor`."
        ) from error


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False

    def is_reauthentication_required(self, *, app: str) -> bool:
        """Accept a recent sign-in, which is the only proof of identity that a user without a password has."""
        if time.time() - self.request.session.get(SIGNED_IN_AT_SESSION_KEY, 0) < RECENT_SIGN_IN_MINUTES * 60:
            return False
        if not self.get_reauthentication_methods(self.request.user):
            raise InvalidRequestError(
                f"To confirm your identity, sign in again and repeat this within {RECENT_SIGN_IN_MINUTES} minutes."
            )
        return True

    def add_message(
        self, request: HttpRequest, level: int, message_template: str | None = None, *args: Any, **kwargs: Any
    ) -> None:
        if not (message_template or "").endswith(SUPPRESSED_MESSAGE_TEMPLATES):
            super().add_message(request, level, message_template, *args, **kwargs)

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        with translate_smtp_errors():
            super().send_mail(template_prefix, email, context)

    def send_confirmation_mail(self, request: HttpRequest, emailconfirmation: Any, signup: bool) -> None:
        """Report the result as a message, because a sign-up must complete even if the email is not sent."""
        email = emailconfirmation.email_address.email
        try:
            super().send_confirmation_mail(request, emailconfirmation, signup)
        except ServiceUnavailableError as error:
            ratelimit.clear(request, action="confirm_email", key=email.lower())  # Allow an immediate retry.
            messages.error(request, f"{email} is not confirmed yet. {error}")
        else:
            messages.info(request, f"Confirmation email sent to {email}.")


class MfaAdapter(DefaultMFAAdapter):
    def encrypt(self, text: str) -> str:
        return secrets.encrypt_secret(text)

    def decrypt(self, encrypted_text: str) -> str:
        return secrets.decrypt_secret(encrypted_text)


class SocialAccountAdapter(DefaultSocialAccountAdapter):
    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        if members.find_invitation(request.session.get(INVITATION_SESSION_KEY, "")):
            return True
        for address in sociallogin.email_addresses:
            if address.email.lower().rpartition("@")[2] not in settings.OIDC_DOMAINS:
                continue
            if address.verified:
                return True
            if "tid" in sociallogin.account.extra_data.get("id_token", {}):  # Microsoft Entra's tenant id.
                raise PermissionDenied(
                    f"Microsoft Entra did not verify {address.email}, so you need an invitation. The operator can "
                    "verify the domain in the tenant, and add the optional claims `email` and `xms_edov` to the ID "
                    "token in the app registration."
                )
        return False

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, extra_context: Any = None
    ) -> None:
        if isinstance(exception, PermissionDenied):
            raise exception
        if exception is not None:
            raise oidc.report_provider_error(exception)

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> User:
        user: User = super().save_user(request, sociallogin, form)
        record_audit_entry(user, "signed up by single sign-on", user)
        invitation = members.find_invitation(request.session.get(INVITATION_SESSION_KEY, ""))
        if invitation:
            members.accept_invitation(invitation, user)
        return user
