"""Listing the copies of a run's text and files that remain after the run is deleted."""

from collections.abc import Iterator

from runs.evals.cases import list_cases_copied_from
from runs.models import Artifact, Run
from runs.services.kinds import PYTHON
from runsite.lib.formatting import format_count

MAX_LISTED_CASES = 5


def describe_copies(run: Run, **kwargs: object) -> Iterator[str]:
    """Receive `copies_requested`: yield one line for each kind of copy.

    Forks and Ask why chats may be private, so they are counted and not named.
    """
    copies = Run.objects.filter(source=run).exclude(mode=Run.Mode.DELETED)
    fork_count = copies.exclude(mode=Run.Mode.COPY).count()
    if fork_count:
        yield format_count(fork_count, "fork")
    chat_count = copies.filter(mode=Run.Mode.COPY).count()
    if chat_count:
        yield format_count(chat_count, "Ask why chat")

    case_names = list_cases_copied_from(run)
    if case_names:
        yield f"{format_count(len(case_names), 'eval case')}: {', '.join(case_names[:MAX_LISTED_CASES])}"

    digests = run.artifacts.filter(origin__in=[Artifact.Origin.UPLOAD, Artifact.Origin.MADE]).values("digest")
    inherited_files = Artifact.objects.filter(
        origin=Artifact.Origin.CONTEXT, digest__in=digests, run__gt=run.pk, run__project=run.project_id
    )
    turn_count = inherited_files.values("run").distinct().count()
    if turn_count:
        yield f"its files, in {format_count(turn_count, 'later turn')}"

    if not run.conversation:
        return
    other_turns = Run.objects.filter(conversation=run.conversation).exclude(pk=run.pk)
    same_goal_count = other_turns.filter(goal=run.goal).exclude(source=run).count()
    if same_goal_count:
        yield f"its goal, in {format_count(same_goal_count, 'other turn')} of this chat, such as a replay"
    python_turn_count = other_turns.filter(pk__gt=run.pk, kind=PYTHON.name).count()
    if python_turn_count:
        yield f"whatever the agent's own code kept of it, in {format_count(python_turn_count, 'later turn')}"
