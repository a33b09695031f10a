"""The page with a user's notifications, email settings and webhooks."""

from allauth.account.models import EmailAddress
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRefresh

from runs.models import Webhook
from runs.notifications import webhooks
from runs.notifications.forms import EmailSettingsForm, WebhookForm
from runs.permissions import list_notifications
from runsite.accounts.permissions import get_request_user, record_audit_entry

MAX_LISTED_NOTIFICATIONS = 30


@require_http_methods(["GET", "POST"])
def manage_notifications(request: HttpRequest) -> HttpResponse:
    """POST saves the email settings."""
    user = get_request_user(request)
    if request.method == "POST":
        data = EmailSettingsForm.parse(request.POST)
        user.email_on_interrupt = data["on_interrupt"]
        user.email_on_run_end = data["on_run_end"]
        user.save(update_fields=["email_on_interrupt", "email_on_run_end"])
        messages.success(request, "Saved.")
        return HttpResponseClientRefresh()
    context = {
        "notifications": list_notifications(user)[:MAX_LISTED_NOTIFICATIONS],
        "sends_email": settings.SENDS_EMAIL,
        "email_address": EmailAddress.objects.filter(user=user, primary=True, verified=True).first(),
        "webhooks": [(webhook, webhook.deliveries.order_by("pk").last()) for webhook in user.webhooks.order_by("pk")],
        "formats": Webhook.Format.choices,
    }
    return render(request, "notifications/settings.html", context)


@require_POST
def update_webhooks(request: HttpRequest) -> HttpResponse:
    """Add a webhook and show its signing secret, or delete one."""
    user = get_request_user(request)
    data = WebhookForm.parse(request.POST)
    if data["deleted_id"]:
        webhook = get_object_or_404(user.webhooks, pk=data["deleted_id"])
        record_audit_entry(user, "removed a webhook to", webhook)
        webhook.delete()
        return HttpResponseClientRefresh()
    secret = webhooks.add_webhook(data["url"], data["format"], data["kinds"], user=user)
    context = {"message": "Added. This is its signing secret, which is not shown again.", "secret": secret}
    return render(request, "_one_time_secret.html", context)
