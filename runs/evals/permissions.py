"""Authorization of access to evaluations."""

from django.shortcuts import get_object_or_404

from runs.evals.models import Evaluation
from runsite.accounts.models import Role, User
from runsite.accounts.permissions import require_role


def get_evaluation_or_404(user: User, pk: int, role: Role) -> Evaluation:
    """Return the evaluation, if `user` has at least `role` in its project."""
    evaluation = get_object_or_404(Evaluation.objects.select_related("revision__agent__project", "user"), pk=pk)
    require_role(user, evaluation.revision.agent.project_id, role)
    return evaluation
