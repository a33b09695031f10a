"""The fields of the REST API's objects that the terminal client reads. Amounts are decimal strings."""

from typing import TypedDict

ACTIVE_STATUSES = ("queued", "running", "waiting")


class Cost(TypedDict):
    cost_usd: str
    assumed_usd: str
    unpriced_calls: int


class Interrupt(TypedDict):
    """An approval, question, named event or timer that a stage waits for."""

    id: int
    kind: str
    stage: str
    wanted: str
    text: str


class Attempt(TypedDict):
    number: int
    status: str
    reason: str


class Run(Cost):
    id: int
    ref: str
    url: str
    status: str
    reason: str
    verdict: str | None
    goal: str
    answer: str | None
    project: str
    agent: str
    revision: int
    draft: bool
    owner: str
    seq: int
    created_at: str
    seconds: float
    stop_requested: bool
    can_continue: bool
    waits_for: list[Interrupt]


class CacheOrigin(TypedDict):
    run: str
    at: str
    edited: bool


class Stage(Cost):
    name: str
    state: str
    model: str | None
    reused: bool
    doing: str | None
    error: str | None
    cached_from: CacheOrigin | None
    started_at: str | None
    ended_at: str | None
    last_acted_at: str | None
    seconds: float
    turns: int
    tool_calls: int
    input_tokens: int
    output_tokens: int


class Event(TypedDict):
    seq: int
    at: str
    kind: str
    text: str
    stage: str | None


class EventPage(TypedDict):
    results: list[Event]
    next: str | None
    cursor: int
    run: Run


class RunUpdate(EventPage):
    """A page of events, merged with the stages of the run's overview. The first stage is the root."""

    stages: list[Stage]


class Evaluation(Cost):
    id: int
    url: str
    revision: int
    model: str | None
    scoring: str
    cases: int
    passed: int
    regressions: int
    error_count: int
    stopped: bool
    ended_at: str | None


class CaseOutcome(TypedDict):
    id: str
    run: str | None
    expected: str
    answer: str | None
    passed: bool | None
    regressed: bool
    result: str | None
    previous_result: str | None
    why: str
    waits_for: list[Interrupt] | None


class EvaluationReport(TypedDict):
    evaluation: Evaluation
    previous: Evaluation | None
    outcomes: list[CaseOutcome]
