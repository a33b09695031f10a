"""Users, projects, tokens and the audit log in the admin console."""

from typing import Any

from allauth.account.forms import default_token_generator
from allauth.account.models import EmailAddress
from allauth.account.utils import user_pk_to_url_str
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from runsite.accounts.admin_site import AuditedAdmin, ReadOnlyAdmin
from runsite.accounts.credentials import (
    LOGIN_LINK_LIFETIME_MINUTES,
    create_login_path,
    remove_second_factors,
    revoke_credentials,
)
from runsite.accounts.models import AuditEntry, Membership, Project, Token, User
from runsite.accounts.permissions import get_request_user, record_audit_entry

# allauth's own pages would show secrets, and change who can sign in without an audit entry.
admin.site.unregister(
    [Group, *(model for model in list(admin.site._registry) if model.__module__.startswith("allauth"))]
)


class MembershipInline(admin.StackedInline):
    model = Membership
    extra = 0


@admin.register(User)
class UserAdmin(AuditedAdmin, auth_admin.UserAdmin):
    inlines = [MembershipInline]
    actions = ["make_login_links", "make_reset_links", "remove_two_factor"]
    list_display = ["username", "email", "is_active", "is_superuser", "last_login"]
    list_filter = ["is_active", "is_superuser"]
    fieldsets = [
        (None, {"fields": ["username", "password", "first_name", "last_name", "email"]}),
        (
            "Access",
            {
                "fields": ["is_active", "is_superuser", "max_concurrent_runs"],
                "description": "A superuser is a server admin.",
            },
        ),
    ]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False  # Runs and audit entries refer to users. Deactivate the user instead.

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if "email" in form.changed_data:  # The replaced address must no longer receive password resets.
            EmailAddress.objects.filter(user=obj).exclude(email=obj.email.lower()).delete()

    def user_change_password(self, request: HttpRequest, id: str, form_url: str = "") -> HttpResponse:
        response = super().user_change_password(request, id, form_url)
        is_saved = isinstance(response, HttpResponseRedirect) and response.url != request.get_full_path()
        if is_saved:
            revoke_credentials(User.objects.get(pk=id), actor=get_request_user(request))
        return response

    @admin.action(description="Make sign-in links")
    def make_login_links(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            record_audit_entry(get_request_user(request), "made a sign-in link for", user)
            link = request.build_absolute_uri(create_login_path(user))
            self.message_user(request, f"{user} (works once, for {LOGIN_LINK_LIFETIME_MINUTES} minutes): {link}")

    @admin.action(description="Make links to set a password")
    def make_reset_links(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            record_audit_entry(get_request_user(request), "made a password link for", user)
            key = {"uidb36": user_pk_to_url_str(user), "key": default_token_generator.make_token(user)}
            link = request.build_absolute_uri(reverse("account_reset_password_from_key", kwargs=key))
            self.message_user(request, f"{user} (works once, for an hour): {link}")

    @admin.action(description="Remove two-factor sign-in")
    def remove_two_factor(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            remove_second_factors(user, actor=get_request_user(request))
            self.message_user(request, f"{user} no longer has a second factor.")


@admin.register(Project)
class ProjectAdmin(AuditedAdmin):
    inlines = [MembershipInline]
    list_display = ["name", "created_at"]
    search_fields = ["name"]
    ordering = ["name"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Token)
class TokenAdmin(ReadOnlyAdmin):
    list_display = ["name", "user", "created_at"]

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True


@admin.register(AuditEntry)
class AuditEntryAdmin(ReadOnlyAdmin):
    list_display = ["at", "user", "action", "target", "project"]
    list_select_related = ["user", "project"]
    list_filter = ["action"]
    search_fields = ["user__username", "target"]
