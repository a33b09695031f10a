"""DRF permission classes. Access to individual objects is authorized by each app's `permissions` module."""

from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.views import APIView

from runsite.accounts.permissions import get_request_user, require_server_admin


class IsServerAdmin(IsAuthenticated):
    """Restricts a viewset's actions. OPTIONS and unsupported methods require only authentication."""

    def has_permission(self, request: Request, view: APIView) -> bool:
        if not super().has_permission(request, view):
            return False
        if getattr(view, "action", None) not in (None, "metadata"):
            require_server_admin(get_request_user(request))
        return True
