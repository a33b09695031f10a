"""Starting, forking and continuing the turns of a conversation, and adding their messages."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from uuid import UUID

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.shortcuts import get_object_or_404
from django.utils import timezone

from agents.models import Revision
from agents.tools.registry import RunFile
from chat.models import Attachment, Conversation, Message, build_title
from chat.services import ask_why
from chat.services.branches import MessageTree
from chat.services.history import MAX_HISTORY_CHARACTERS, select_history
from chat.services.session_state import SessionState, get_initial_state, get_next_turn_state
from runs.events.publisher import publish_topics
from runs.models import ACTIVE_STATUSES, Artifact, Run, Stage, StageInput, Status, Step
from runs.models.stages import ReuseOptions
from runs.services import copying, files, forks, lifecycle
from runs.services.forks import ForkChanges
from runs.services.start import RequestKey, RunRequest, claim_request_key, start_run
from runsite.accounts.models import User
from runsite.lib.errors import ConflictError, InvalidRequestError, NotFoundError
from runsite.lib.formatting import format_count
from runsite.sdk.message import MODEL_MEDIA_TYPES

# Which of a run's artifacts are attached to each of its messages.
ATTACHMENT_ORIGINS = {Message.Role.USER: Artifact.Origin.UPLOAD, Message.Role.ASSISTANT: Artifact.Origin.MADE}
BOTH_ROLES = (Message.Role.USER, Message.Role.ASSISTANT)


@transaction.atomic
def start_turn(
    revision: Revision,
    text: str,
    *,
    user: User,
    trigger: Run.Trigger,
    mode: Run.Mode,
    idempotency_key: RequestKey | None = None,
    conversation: Conversation | None = None,
    uploads: Sequence[UploadedFile] = (),
    replaced_run: Run | None = None,
    reuse_options: ReuseOptions | None = None,
    template_run: Run | None = None,
) -> Run:
    """Start a run in `conversation`, or in a new one. In Agent Mode, the goal becomes a message when the run ends.

    `replaced_run` starts a new branch in place of that turn, with the turn's uploads, history and session state.
    `reuse_options` selects the nodes that a workflow reuses. The run also receives the uploads of `template_run`.
    """
    # This precedes the conversation's lock, because the run that the key started may still be active in it.
    if idempotency_key:
        earlier_run = claim_request_key(idempotency_key, user)
        if earlier_run:
            return earlier_run
    if conversation:
        conversation = lock_idle_conversation(conversation.pk)
    else:
        conversation = Conversation(owner=user, title=build_title(text) or str(revision.agent))
    if replaced_run:
        _rewind_head(conversation, replaced_run)

    input_run_id = reuse_options["inputs_of"] if reuse_options else None
    inherited_uploads = _list_uploads(replaced_run or (None if uploads else input_run_id) or template_run)
    if input_run_id and not text.strip():
        text = Stage.objects.filter(run=input_run_id).get_root().input["goal"]
    state = get_initial_state(replaced_run) if replaced_run else get_next_turn_state(conversation)

    conversation.agent = revision.agent
    conversation.draft = revision if revision.is_draft else None
    conversation.updated_at = timezone.now()
    conversation.edited_state = None
    conversation.save()

    branch = _load_branch(conversation)
    history = select_history(conversation, branch)
    ask_why.validate_turn(conversation, revision, mode)
    copy = conversation.copy
    stage_input = _build_stage_input(copy, state, reuse_options)
    copied_files = copy.run.artifacts.order_by("pk") if copy else ()
    context_files = files.select_latest_files([*copied_files, *_list_context_attachments(branch)])
    request = RunRequest(
        revision,
        text,
        user,
        trigger,
        mode,
        idempotency_key,
        model_name=copy.run.model if copy else None,
        conversation_id=conversation.pk,
        shared=conversation.shared,
        history=history,
        context_files=list(context_files.values()),
        uploads=[*inherited_uploads, *files.store_uploads(uploads, iter_uploaded_files(conversation))],
        stage_input=stage_input,
    )
    run = start_run(request)

    omitted_count = len(branch) - len(history)
    if omitted_count:
        warning = (
            f"The agent was not given the first {format_count(omitted_count, 'message')}: "
            f"the chat is over {MAX_HISTORY_CHARACTERS:,} characters"
        )
        with lifecycle.lock_run(run.pk) as run:
            lifecycle.log_event(run, "warning", warning)
    if mode == Run.Mode.CHAT:
        _add_messages(conversation, run, [Message.Role.USER])
    return run


@transaction.atomic
def fork_run(source: Run, step: Step, changes: ForkChanges, *, user: User) -> Run:
    """Fork `source` at `step`: as a branch of its conversation if `user` owns that, and otherwise in a new one."""
    if source.conversation and Conversation.objects.filter(pk=source.conversation, owner=user).exists():
        conversation = lock_idle_conversation(source.conversation)
        _rewind_head(conversation, source)
    elif source.mode == Run.Mode.COPY or "copy" in source.stages.get_root().input:
        raise InvalidRequestError("This is a copy of another run. Fork that run instead.")
    else:
        conversation = Conversation(
            owner=user, agent=source.agent, draft=source.revision, title=build_title(source.goal)
        )
    conversation.edited_state = None
    conversation.save()
    run = forks.fork_run(source, step, changes, user=user, conversation=conversation.pk, shared=conversation.shared)
    if run.mode == Run.Mode.CHAT:
        _add_messages(conversation, run, [Message.Role.USER])
    return run


@transaction.atomic
def create_follow_up(run: Run, *, user: User) -> Conversation:
    """Create a private conversation that begins with a copy of the goal, answer and files of `run`."""
    if run.active:
        raise ConflictError("The run is still going. Follow up when it has ended.")
    conversation = Conversation.objects.create(
        owner=user, agent=run.agent, draft=run.revision, title=build_title(run.goal)
    )
    _add_messages(conversation, run, BOTH_ROLES)
    transaction.on_commit(partial(publish_topics, f"user:{user.pk}"))
    return conversation


def lock_idle_conversation(pk: UUID) -> Conversation:
    """Lock and return the conversation. Raise `ConflictError` if it has an active run."""
    conversation = get_object_or_404(Conversation.objects.select_for_update(no_key=True), pk=pk)
    if Run.objects.filter(conversation=pk, status__in=ACTIVE_STATUSES).exists():
        raise ConflictError("This conversation has a run going. Wait for it to end, or stop it.")
    return conversation


def iter_uploaded_files(conversation: Conversation) -> Iterator[RunFile]:
    """Yield the distinct files that were uploaded in any branch. The query runs only if the caller iterates."""
    attachments = Attachment.objects.filter(message__conversation=conversation, message__role=Message.Role.USER)
    for row in attachments.values_list("name", "media_type", "size", "digest").order_by().distinct():
        yield RunFile(*row)


def prepare_continuation(run: Run, **kwargs: object) -> None:
    """Receive `run_continuing`: require an idle conversation, and switch it to the run's branch so that it shows."""
    if run.conversation:
        conversation = lock_idle_conversation(run.conversation)
        tree = MessageTree(conversation)
        if all(message.run_id != run.pk for message in tree.branch):
            conversation.head = tree.get_branch_head(run.pk)
            conversation.render_version += 1
            conversation.save()
    ask_why.validate_continuation(run)


def add_answer(run: Run, **kwargs: object) -> None:
    """Receive `run_ended`: add the attempt's answer to the run's conversation."""
    if not run.conversation:
        return
    conversation = Conversation.objects.select_for_update(no_key=True).get(pk=run.conversation)
    ask_why.forward_turn_to_source(conversation, run)
    if run.attempt > 1:
        previous_answer = conversation.messages.filter(run=run, role=Message.Role.ASSISTANT).latest("pk")
        _add_messages(conversation, run, [Message.Role.ASSISTANT], sibling=previous_answer)
    elif run.mode == Run.Mode.AGENT:
        _add_messages(conversation, run, BOTH_ROLES)
    else:
        _add_messages(conversation, run, [Message.Role.ASSISTANT])


def _rewind_head(conversation: Conversation, run: Run) -> None:
    """Move the head to the message that precedes the turn `run`. The caller saves the conversation."""
    user_message = MessageTree(conversation).get_user_message(run.pk) if run.conversation == conversation.pk else None
    if user_message is None:
        raise NotFoundError("That turn is not one of this conversation's own.")
    conversation.head_id = user_message.parent_id
    conversation.render_version += 1


def _list_uploads(run: Run | int | None) -> list[RunFile]:
    if run is None:
        return []
    uploads = Artifact.objects.filter(run=run, origin=Artifact.Origin.UPLOAD).order_by("pk")
    return list(files.select_latest_files(uploads).values())


def _build_stage_input(copy: Stage | None, state: SessionState, reuse_options: ReuseOptions | None) -> StageInput:
    if copy:
        return {"copy": copy.pk, "instructions": copying.load_instructions(copy)}
    if state:
        return {"state": state}
    return {**reuse_options} if reuse_options else {}


def _load_branch(conversation: Conversation) -> list[Message]:
    """Return the messages of the current branch, with their text and attachments."""
    if not conversation.head_id:
        return []
    index_by_id = {message.pk: index for index, message in enumerate(MessageTree(conversation).branch)}
    messages = Message.objects.filter(pk__in=index_by_id).prefetch_related("files")
    return sorted(messages, key=lambda message: index_by_id[message.pk])


def _list_context_attachments(branch: list[Message]) -> list[Attachment]:
    """Return the attachments of `branch`, except the images and PDFs of failed turns.

    If the provider rejected one of those, sending it again would fail every later turn.
    """
    attachments = [(message.run_id, file) for message in branch for file in message.files.all()]
    media_run_ids = {run_id for run_id, file in attachments if run_id and file.media_type in MODEL_MEDIA_TYPES}
    failed_run_ids: set[int] = set()
    if media_run_ids:
        failed_runs = Run.objects.filter(pk__in=media_run_ids, status=Status.FAILED)
        failed_run_ids.update(failed_runs.values_list("pk", flat=True))
    return [
        file for run_id, file in attachments if run_id not in failed_run_ids or file.media_type not in MODEL_MEDIA_TYPES
    ]


def _count_tool_calls(run: Run) -> int:
    """A call that a later attempt or a fork ran again has several cards, but counts once."""
    if run.attempt == 1 and not run.reused:
        return run.cards
    return run.steps.filter(kind=Step.Kind.TOOL).values("stage", "position", "index").distinct().count()


def _add_messages(
    conversation: Conversation, run: Run, roles: Sequence[Message.Role], sibling: Message | None = None
) -> None:
    """Append the run's message for each of `roles` to the current branch, with its attachments.

    With `sibling`, the new message gets the same parent, and becomes the head only if `sibling` was the head.
    """
    artifacts = list(run.artifacts.filter(origin__in=[ATTACHMENT_ORIGINS[role] for role in roles]).order_by("pk"))
    for role in roles:
        parent_id = sibling.parent_id if sibling else conversation.head_id
        message = Message(conversation=conversation, parent_id=parent_id, role=role, run=run, attempt=run.attempt)
        if role == Message.Role.USER:
            message.text = run.goal
        else:
            message.text = ask_why.link_card_citations(conversation, run.answer or run.reason)
            message.is_reason = not run.answer
            if run.mode == Run.Mode.AGENT:
                message.label = f"Agent Mode · {format_count(_count_tool_calls(run), 'step')}"
        message.save()
        attached_files = files.select_latest_files(
            artifact for artifact in artifacts if artifact.origin == ATTACHMENT_ORIGINS[role]
        )
        if attached_files:
            Attachment.objects.bulk_create(
                Attachment(message=message, **asdict(file)) for file in attached_files.values()
            )
        if sibling is None or conversation.head_id == sibling.pk:
            conversation.head = message
    conversation.updated_at = timezone.now()
    conversation.save(update_fields=["head", "updated_at"])
