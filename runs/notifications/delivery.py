"""Sending notifications by email and webhook. Any web process may send one, and delivery is at least once."""

import logging
import threading
from datetime import timedelta

from allauth.account.models import EmailAddress
from django.conf import settings
from django.core.mail import EmailMessage
from django.db import connection, transaction
from django.db.models import F, QuerySet, Window
from django.db.models.functions import Now, RowNumber

from runs.models import Delivery, Notification
from runs.notifications import webhooks
from runsite.accounts.models import Role
from runsite.accounts.permissions import has_role
from runsite.lib import periodic
from runsite.lib.database.polling import has_rows
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import truncate_line

RETRY_DELAYS_SECONDS = (5, 30, 120, 600, 3600, 6 * 3600)
DELIVERY_LEASE = timedelta(seconds=90)
SCHEDULE = periodic.Schedule("notifications", 1)
logger = logging.getLogger(__name__)
_sender_slots = threading.Semaphore(8)


def _select_new_notifications() -> QuerySet[Notification]:
    return Notification.objects.filter(has_deliveries=False)


def _select_due_deliveries() -> QuerySet[Delivery]:
    return Delivery.objects.filter(due_at__lte=Now())


@periodic.register_job(SCHEDULE)
def create_deliveries() -> None:
    if has_rows(_select_new_notifications):
        _create_deliveries()


@transaction.atomic
def _create_deliveries() -> None:
    locked = _select_new_notifications().select_for_update(skip_locked=True, no_key=True, of=["self"])
    notifications = list(locked.select_related("user").prefetch_related("user__webhooks").order_by("pk")[:500])
    deliveries = []
    for notification in notifications:
        user = notification.user
        deliveries += [
            Delivery(notification=notification, webhook=webhook)
            for webhook in user.webhooks.all()
            if notification.kind in webhook.kinds
        ]
        if (
            settings.SENDS_EMAIL
            and user.email
            and (user.email_on_interrupt if notification.kind == Notification.Kind.NEEDS else user.email_on_run_end)
        ):
            deliveries.append(Delivery(notification=notification))
    Delivery.objects.bulk_create(deliveries)
    Notification.objects.filter(pk__in=[notification.pk for notification in notifications]).update(has_deliveries=True)


@periodic.register_job(SCHEDULE)
def send_due_deliveries() -> None:
    """Send in round-robin order by user, so that one user's unresponsive webhook cannot delay another user's."""
    if not has_rows(_select_due_deliveries):
        return
    rank = Window(RowNumber(), partition_by="notification__user", order_by="due_at")
    due = _select_due_deliveries()
    for pk in due.annotate(rank=rank).order_by("rank", "due_at").values_list("pk", flat=True)[:100]:
        if not _sender_slots.acquire(timeout=1):
            return
        threading.Thread(target=_attempt_delivery, args=[pk], daemon=True).start()


def _attempt_delivery(pk: int) -> None:
    delivery_row = Delivery.objects.filter(pk=pk)
    try:
        if delivery_row.filter(due_at__lte=Now()).update(
            due_at=Now() + DELIVERY_LEASE, attempt_count=F("attempt_count") + 1
        ):
            delivery = delivery_row.select_related("notification__user", "notification__run", "webhook").get()
            if not _can_receive(delivery.notification):
                delivery_row.update(error="It was not sent, because you can no longer see its run.", due_at=None)
            elif (error := _send_delivery(delivery)) and delivery.attempt_count <= len(RETRY_DELAYS_SECONDS):
                delivery_row.update(
                    error=error[:300],
                    due_at=Now() + timedelta(seconds=RETRY_DELAYS_SECONDS[delivery.attempt_count - 1]),
                )
            else:
                delivery_row.update(error=error[:300], due_at=None)
    except Exception:
        logger.exception("A notification could not be delivered")
    finally:
        connection.close()
        _sender_slots.release()


def _can_receive(notification: Notification) -> bool:
    """False if the user has been deactivated or has left the project since the notification was created."""
    return notification.user.is_active and has_role(notification.user, notification.run.project_id, Role.VIEWER)


def _send_delivery(delivery: Delivery) -> str:
    """Return the error, if any. Email goes only to an address that was confirmed."""
    notification, user = delivery.notification, delivery.notification.user
    address = EmailAddress.objects.filter(user=user, primary=True, verified=True).first()
    connection.close()
    try:
        if delivery.webhook:
            return webhooks.send_webhook(delivery, delivery.webhook)
        if address:
            subject = f"[Runsite] {truncate_line(notification.text, 140)}"
            body = f"{notification.text}\n\n{webhooks.build_notification_url(notification)}\n"
            EmailMessage(subject, body, to=[address.email], headers={"Auto-Submitted": "auto-generated"}).send()
    except (OSError, InvalidRequestError) as error:
        logger.warning("A notification will be tried again: %s", error, extra={"run": notification.run.ref})
        return f"It could not be sent ({type(error).__name__})."
    return ""
