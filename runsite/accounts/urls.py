"""Page routes for signing in, accounts, tokens and projects."""

from allauth.account.views import login
from django.contrib.auth.views import LogoutView
from django.urls import include, path

from runsite.accounts.views import account, projects

urlpatterns = [
    path("login/", login, name="login"),
    path("login/<slug:secret>/", account.open_login_link, name="login-link"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("invite/<slug:secret>/", account.accept_invitation, name="invitation"),
    path("tokens/", account.manage_tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", account.revoke_token, name="revoke-token"),
    path("accounts/", account.show_account, name="account"),
    path("accounts/password/reset/", account.reset_password),
    path("accounts/", include("allauth.urls")),
    path("projects/", projects.manage_projects, name="projects"),
    path("projects/<slug:name>/", projects.show_project, name="project"),
    path("projects/<slug:name>/members/<int:pk>/", projects.update_membership, name="member"),
    path("projects/<slug:name>/invitations/", projects.update_invitations, name="invite"),
    path("projects/<slug:name>/audit/", projects.show_audit_log, name="project-audit"),
    path("audit/", projects.show_audit_log, name="audit"),
]
