"""Pages for signing in, accepting an invitation, the user's account and API tokens."""

from allauth.account.models import EmailAddress
from allauth.account.utils import perform_login
from allauth.account.views import PasswordResetView
from allauth.mfa.utils import is_mfa_enabled
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from runsite.accounts import credentials, members
from runsite.accounts.adapters import INVITATION_SESSION_KEY
from runsite.accounts.forms import SignupForm, TokenForm
from runsite.accounts.permissions import get_request_user, record_audit_entry
from runsite.lib.errors import NotFoundError


@login_not_required
@require_GET
def open_login_link(request: HttpRequest, secret: str) -> HttpResponse:
    user = credentials.consume_login_link(secret)
    if user:
        return perform_login(request, user, email_verification="none")  # This still requires a second factor.
    if request.user.is_authenticated:
        return redirect("home")
    return render(request, "accounts/link_used.html", status=403)


@login_not_required
@require_http_methods(["GET", "POST"])
def accept_invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """Only POST consumes the invitation, so that a chat program's link preview cannot."""
    digest = credentials.hash_secret(secret)
    invitation = members.find_invitation(digest)
    if invitation is None:
        if request.session.pop(INVITATION_SESSION_KEY, "") == digest and request.user.is_authenticated:
            return redirect("home")  # The user has just consumed it by signing up through single sign-on.
        raise NotFoundError(members.INVALID_INVITATION_MESSAGE)
    if request.method == "POST" and request.user.is_authenticated:
        members.accept_invitation(invitation, get_request_user(request))
        return redirect("home")
    form = SignupForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        user = form.save(commit=False)
        members.accept_invitation(invitation, user)
        return perform_login(request, user, email_verification="none")
    request.session[INVITATION_SESSION_KEY] = invitation.digest
    context = {"invitation": invitation, "form": form}
    return render(request, "accounts/invitation.html", context, status=400 if form.errors else 200)


@login_not_required
def reset_password(request: HttpRequest) -> HttpResponse:
    if settings.SENDS_EMAIL:
        return PasswordResetView.as_view()(request)
    return render(request, "accounts/no_email.html")


@require_GET
def show_account(request: HttpRequest) -> HttpResponse:
    user = get_request_user(request)
    context = {
        "has_two_factor": is_mfa_enabled(user),
        "has_sso": bool(settings.OIDC_ISSUER),
        "sends_email": settings.SENDS_EMAIL,
        "email_address": EmailAddress.objects.filter(user=user, verified=True).first(),
    }
    return render(request, "accounts/account.html", context)


def manage_tokens(request: HttpRequest) -> HttpResponse:
    """List the user's API tokens. POST creates one, and shows its secret once."""
    user = get_request_user(request)
    form = TokenForm(request.POST or None)
    secret = credentials.create_token(user, **form.cleaned_data) if form.is_valid() else None
    context = {"tokens": user.tokens.order_by("-id"), "secret": secret, "form": form}
    return render(request, "accounts/tokens.html", context)


@require_POST
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    user = get_request_user(request)
    token = get_object_or_404(user.tokens, pk=pk)
    record_audit_entry(user, "revoked the token", token)
    token.delete()
    return redirect("tokens")
