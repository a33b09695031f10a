"""API tokens and sign-in links. Both are random, shown once, and stored as a hash."""

import hashlib
import secrets
from datetime import timedelta

from allauth.mfa.models import Authenticator
from django.urls import reverse
from django.utils import timezone

from runsite.accounts.models import LoginLink, Token, User
from runsite.accounts.permissions import record_audit_entry
from runsite.lib.errors import InvalidRequestError

LOGIN_LINK_LIFETIME_MINUTES = 15


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def find_user(username: str | None) -> User:
    """Return the active user called `username`, by default the first server admin."""
    users = User.objects.filter(is_active=True).order_by("pk")
    if username:
        user = users.filter(username=username).first()
        description = f"user named {username}"
    else:
        user = users.filter(is_superuser=True).first()
        description = "server admin"
    if user is None:
        raise InvalidRequestError(f"There is no active {description}.")
    return user


def create_token(user: User, name: str, days: int | None = None) -> str:
    """Create an API token that expires after `days`, or never, and return its secret."""
    secret = f"rs_{secrets.token_urlsafe(32)}"
    expires_at = timezone.now() + timedelta(days=days) if days else None
    Token.objects.create(user=user, name=name, digest=hash_secret(secret), expires_at=expires_at)
    record_audit_entry(user, "made the token", name)
    return secret


def get_token_user(secret: str) -> User | None:
    """Return the user of a valid API token, or None."""
    try:
        token = Token.objects.select_related("user").get(digest=hash_secret(secret))
    except Token.DoesNotExist:
        return None
    is_expired = token.expires_at is not None and token.expires_at <= timezone.now()
    return token.user if token.user.is_active and not is_expired else None


def create_login_path(user: User) -> str:
    """Create a single-use sign-in link, and return its URL path."""
    now = timezone.now()
    secret = secrets.token_urlsafe(32)
    expires_at = now + timedelta(minutes=LOGIN_LINK_LIFETIME_MINUTES)
    LoginLink.objects.filter(expires_at__lt=now).delete()
    LoginLink.objects.create(user=user, digest=hash_secret(secret), expires_at=expires_at)
    return reverse("login-link", args=[secret])


def consume_login_link(secret: str) -> User | None:
    links = LoginLink.objects.filter(digest=hash_secret(secret), expires_at__gt=timezone.now())
    link = links.filter(user__is_active=True).select_related("user").first()
    if link is None:
        return None
    deleted_count, _ = links.delete()  # Of two concurrent requests with the same link, only one deletes the row.
    return link.user if deleted_count else None


def remove_second_factors(user: User, *, actor: User) -> None:
    deleted_count, _ = Authenticator.objects.filter(user=user).delete()
    if deleted_count:
        record_audit_entry(actor, "removed a second factor of", user)


def revoke_credentials(user: User, *, actor: User) -> None:
    """Delete the API tokens and unused sign-in links of `user`, which whoever misused the account may hold."""
    LoginLink.objects.filter(user=user).delete()
    deleted_count, _ = user.tokens.all().delete()
    if deleted_count:
        record_audit_entry(actor, "revoked all API tokens of", user)
