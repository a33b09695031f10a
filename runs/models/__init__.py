"""The record of runs. docs/architecture.md says which process writes which rows, and in what order they are locked."""

from runs.models.files import Artifact, Chunk, OrphanCandidate, StoredFile
from runs.models.idempotency import FormRequest
from runs.models.interrupts import Interrupt, Note
from runs.models.ledger import LedgerEntry
from runs.models.notifications import Delivery, Notification, Webhook
from runs.models.runs import ACTIVE_STATUSES, DEFAULT_QUEUE, ZERO, Attempt, IdempotencyKey, Run, Score, Status
from runs.models.search import IndexCursor, SearchEntry, Usage
from runs.models.stages import Stage, StageInput
from runs.models.steps import Event, Step
from runs.models.workers import Submission, Worker

__all__ = [
    "ACTIVE_STATUSES",
    "DEFAULT_QUEUE",
    "ZERO",
    "Artifact",
    "Attempt",
    "Chunk",
    "Delivery",
    "Event",
    "FormRequest",
    "IdempotencyKey",
    "IndexCursor",
    "Interrupt",
    "LedgerEntry",
    "Note",
    "Notification",
    "OrphanCandidate",
    "Run",
    "Score",
    "SearchEntry",
    "Stage",
    "StageInput",
    "Status",
    "Step",
    "StoredFile",
    "Submission",
    "Usage",
    "Webhook",
    "Worker",
]
