"""A user's permissions on a run, as its pages need them."""

from runs.models import Run, Stage
from runs.permissions import Permission, can_control_run, can_view_full_steps, get_run_or_404
from runsite.accounts.models import User


def build_permission_context(user: User, run: Run) -> dict[str, bool]:
    return {"can_control": can_control_run(user, run), "can_view_full_steps": can_view_full_steps(user, run)}


def audit_full_steps_access(user: User, run: Run) -> None:
    """Call this before showing data from full steps. The lookup writes an audit entry unless `user` owns the run."""
    get_run_or_404(user, Permission.FULL_STEPS, pk=run.pk)


def read_stage_trace(user: User, run: Run, stage: Stage) -> str:
    """Return the stage's traceback and output, or an empty string if `user` may not view full steps."""
    if not stage.trace or not can_view_full_steps(user, run):
        return ""
    audit_full_steps_access(user, run)
    return stage.trace
