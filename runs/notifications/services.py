"""Creating notifications. Each is written in the transaction that it reports, so it is neither lost nor false."""

from runs.models import Interrupt, Notification, Run
from runs.services import second_approver
from runsite.accounts.models import Membership, Role, User
from runsite.lib.formatting import replace_control_characters, truncate_line
from runsite.lib.secrets import mask_credentials


def _create_notifications(
    run: Run, user_ids: list[int], kind: str, status: str, message: str, subject: str = ""
) -> None:
    subject = subject or f"“{truncate_line(mask_credentials(run.goal[:2000]), 80)}”"
    text = replace_control_characters(
        mask_credentials(f"{subject} {truncate_line(mask_credentials(message[:4000]), 300)}")
    )
    Notification.objects.bulk_create(
        Notification(user_id=user_id, run=run, kind=kind, status=status, text=text) for user_id in user_ids
    )


def _list_second_approvers(run: Run) -> list[int]:
    """Return the ids of the project's other members if they can see the run, or else of the server's admins."""
    others = User.objects.filter(is_active=True).exclude(pk=run.owner_id).values_list("pk", flat=True)
    members = Membership.objects.filter(project=run.project_id, role__gte=Role.MEMBER).values("user")
    eligible = others.none() if run.mode == Run.Mode.CHAT else others.filter(pk__in=members)
    return list(eligible or others.filter(is_superuser=True))


def notify_decision_required(run: Run, interrupt: Interrupt, **kwargs: object) -> None:
    """Notify the users who can settle `interrupt`. Only its owner is shown the text of a private chat."""
    user_ids, message, subject = [run.owner_id], interrupt.wanted, ""
    if second_approver.needs_second_approver(interrupt):
        if not (approver_ids := _list_second_approvers(run)):
            message = f"needs a second person to approve {interrupt.tool}, and there is none. Invite one, or deny it."
        elif run.mode == Run.Mode.CHAT:
            user_ids, message, subject = (
                approver_ids,
                f"needs a second person to approve {interrupt.tool}",
                f"A chat of {run.owner}",
            )
        else:
            user_ids = approver_ids
    _create_notifications(run, user_ids, Notification.Kind.NEEDS, interrupt.kind, message, subject)


def notify_run_ended(run: Run, **kwargs: object) -> None:
    """A chat turn, whose owner is watching it, and an eval case cause no notification."""
    if run.mode == Run.Mode.AGENT:
        _create_notifications(
            run, [run.owner_id], Notification.Kind.ENDED, run.status, f"ended: {run.status}. {run.reason}"
        )
