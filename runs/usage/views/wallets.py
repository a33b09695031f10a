"""The list of wallets, and the page on which a server admin funds one."""

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_http_methods
from django_htmx.http import HttpResponseClientRefresh

from runs.models import ZERO, LedgerEntry
from runs.usage import wallets
from runs.usage.forms import WalletForm
from runsite.accounts.permissions import get_request_user, require_server_admin

MAX_LEDGER_ENTRIES = 50


@require_GET
def list_wallets(request: HttpRequest) -> HttpResponse:
    visible_wallets = wallets.list_visible_wallets(get_request_user(request))
    active_wallets = visible_wallets.filter(Q(user=None) | Q(user__is_active=True))
    context = {"wallets": active_wallets.order_by("project__name", "user__username")}
    return render(request, "usage/wallet_list.html", context)


@require_http_methods(["GET", "POST"])
def manage_wallet(request: HttpRequest, pk: int) -> HttpResponse:
    """POST tops the wallet up, or sets its allowance or its limit."""
    user = get_request_user(request)
    wallet = get_object_or_404(wallets.list_visible_wallets(user), pk=pk)
    if request.method == "GET":
        entries = wallet.entries.exclude(kind=LedgerEntry.Kind.ATTEMPT).select_related("user").order_by("-pk")
        return render(request, "usage/wallet_detail.html", {"wallet": wallet, "entries": entries[:MAX_LEDGER_ENTRIES]})
    require_server_admin(user)
    data = WalletForm.parse(request.POST)
    if data["action"] == "top-up":
        wallets.top_up(pk, data["amount"] or ZERO, user=user)
    elif data["action"] == "allowance":
        wallets.set_allowance(pk, data["amount"], user=user)
    else:
        wallets.set_limit(pk, data["amount"], user=user)
    messages.success(request, "Saved.")
    return HttpResponseClientRefresh()
