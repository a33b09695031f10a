"""Searching all the runs that a user may see."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from django import forms
from django.db import connection, transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.db.models.lookups import Lookup
from django.urls import reverse

from runs.models import Run, SearchEntry, Status, Step
from runs.permissions import IS_SHARED
from runs.search import documents, indexer, tokenizer
from runs.search.documents import Part
from runsite.accounts.models import Role, User
from runsite.accounts.permissions import get_user_projects, record_audit_entry

PAGE_SIZE = 20
MAX_TERMS = 12
MAX_INLINED_IDS = 1000
MAX_BATCHES = 10


class SearchFilters(forms.Form):
    q = forms.CharField(required=False, max_length=300, label="Words")
    agent = forms.CharField(required=False, max_length=64)
    status = forms.ChoiceField(required=False, choices=[("", "Any"), *Status.choices])
    owner = forms.CharField(required=False, max_length=150)
    tool = forms.CharField(required=False, max_length=200)
    since = forms.DateField(required=False, label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(required=False, label="To", widget=forms.DateInput({"type": "date"}))
    least = forms.DecimalField(required=False, min_value=0, max_digits=20, label="Cost from ($)")
    most = forms.DecimalField(required=False, min_value=0, max_digits=20, label="Cost up to ($)")
    after = forms.IntegerField(required=False, min_value=0, max_value=2**63 - 1, widget=forms.HiddenInput)


LOOKUPS = {
    "agent": "agent__name",
    "status": "status",
    "owner": "owner__username__iexact",
    "since": "created_at__date__gte",
    "until": "created_at__date__lte",
    "least": "cost_usd__gte",
    "most": "cost_usd__lte",
}


@dataclass(frozen=True)
class SearchMatch:
    id: int
    run: Run
    location: str
    url: str
    segments: list[tuple[str, bool]]
    shows_full_step: bool

    @property
    def highlighted(self) -> str:
        return documents.highlight_terms(self.segments)


class MatchesQuery(Lookup[Any]):
    """`@@` with a tsquery literal. `to_tsquery` would split some words differently from the index."""

    prepare_rhs = False

    def as_sql(self, compiler: Any, database: Any) -> tuple[str, Any]:
        column, parameters = self.process_lhs(compiler, database)
        return f"{column} @@ %s::tsquery", (*parameters, self.rhs)


def find_entries(terms: set[str]) -> QuerySet[SearchEntry]:
    """Return the entries that have all `terms`.

    Postgres cannot estimate how rare a prefix is, and would scan the whole table, newest first. So the GIN index is
    queried first, and the scan is used only for terms that prove to be common, for which it ends quickly.
    """
    indexer.update_index(0.1)
    if not terms:
        return SearchEntry.objects.all()
    matching = SearchEntry.objects.filter(MatchesQuery(F("words"), documents.build_tsquery(terms)))
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")
        entry_ids = list(matching.values_list("pk", flat=True)[:MAX_INLINED_IDS])
    return SearchEntry.objects.filter(pk__in=entry_ids) if len(entry_ids) < MAX_INLINED_IDS else matching


def _filter_runs(user: User, filters: dict[str, Any]) -> QuerySet[Run]:
    """Return the visible runs that pass `filters`. Not even a server admin finds other users' private chats."""
    lookups = {lookup: filters[name] for name, lookup in LOOKUPS.items() if filters.get(name) not in (None, "")}
    runs = Run.objects.filter(
        IS_SHARED | Q(owner=user), project__in=list(get_user_projects(user).values_list("pk", flat=True)), **lookups
    )
    tool_calls = SearchEntry.objects.filter(run=OuterRef("pk"), part=Part.STEP, tool=filters.get("tool") or "")
    return runs.filter(Exists(tool_calls)) if filters.get("tool") else runs


def _filter_entries(
    candidates: QuerySet[SearchEntry],
    user: User,
    admin_project_ids: list[int],
    terms: set[str],
    filters: dict[str, Any],
) -> QuerySet[SearchEntry]:
    """Users without access to full steps search only the text on cards."""
    on_card = Q(MatchesQuery(F("words"), documents.build_tsquery(terms, "A")))
    steps = Q(run__owner=user) | Q(run__project__in=admin_project_ids) | on_card
    steps &= Q(tool=filters["tool"]) if filters.get("tool") else Q()
    is_searchable = ~Q(part=Part.REPLY) & (~Q(part=Part.STEP) | steps) if terms else Q(part=Part.GOAL)
    runs = _filter_runs(user, filters)
    entries = candidates.filter(is_searchable)
    if cursor_entry := SearchEntry.objects.filter(pk=filters.get("after") or 0).first():
        runs = runs.filter(pk__lte=cursor_entry.run_id)
        entries = entries.exclude(run=cursor_entry.run_id, pk__gte=cursor_entry.pk)
    # Where few runs pass, or only old ones, Postgres would otherwise try every newer entry first.
    run_ids = list(runs.order_by("-pk").values_list("pk", flat=True)[:MAX_INLINED_IDS])
    return (
        entries.filter(run__in=run_ids)
        if len(run_ids) < MAX_INLINED_IDS
        else entries.filter(run__in=runs, run__lte=run_ids[0])
    )


def search_runs(user: User, filters: dict[str, Any]) -> tuple[list[SearchMatch], int | None]:
    """Return a page of matches, newest run first, and the next cursor. Without terms, each run is one match."""
    terms = set(sorted(tokenizer.extract_terms(filters.get("q") or ""))[:MAX_TERMS])
    if not terms and (filters.get("q") or "").strip():
        return [], None
    admin_project_ids = list(get_user_projects(user, Role.ADMIN).values_list("pk", flat=True))
    matches: list[SearchMatch] = []
    candidates = find_entries(terms).select_related("run__owner").defer("words")
    cursor = filters.get("after")
    for _ in range(MAX_BATCHES):  # Some entries of a batch can turn out not to match.
        entries = _filter_entries(candidates, user, admin_project_ids, terms, {**filters, "after": cursor})
        batch = list(entries.order_by("-run_id", "-pk")[: PAGE_SIZE + 1])
        matches += _build_matches(user, admin_project_ids, batch[:PAGE_SIZE], terms)
        cursor = batch[PAGE_SIZE - 1].pk if len(batch) > PAGE_SIZE else None
        if cursor is None or len(matches) >= PAGE_SIZE:
            break
    if len(matches) > PAGE_SIZE:
        matches, cursor = matches[:PAGE_SIZE], matches[PAGE_SIZE - 1].id
    for run in {match.run for match in matches if match.shows_full_step and match.run.owner_id != user.pk}:
        record_audit_entry(user, "found by search the full steps of", run, project_id=run.project_id, deduplicate=True)
    return matches, cursor


def _build_matches(
    user: User, admin_project_ids: list[int], entries: list[SearchEntry], terms: set[str]
) -> Iterator[SearchMatch]:
    steps = _load_steps(entries)
    texts_by_part = {
        part: dict(
            documents.select_text_rows(part).filter(pk__in=[entry.number for entry in entries if entry.part == part])
        )
        for part in (Part.NOTE, Part.REPORT)
    }
    for entry in entries:
        step = steps.get((entry.run_id, entry.number))
        can_view_steps = entry.run.project_id in admin_project_ids or entry.run.owner_id == user.pk
        if entry.part == Part.STEP and not (step and (can_view_steps or step.__dict__["folded"])):
            continue
        if match := _build_match(entry, step, texts_by_part, terms, can_view_steps):
            yield match


def _load_steps(entries: list[SearchEntry]) -> dict[tuple[int, int], Step]:
    """Annotate each step with `folded`: its own card, or for a model step, the first card that it planned."""
    is_matched = Q(pk=0)
    for entry in (entry for entry in entries if entry.part == Part.STEP):
        is_matched |= Q(run=entry.run_id, number=entry.number)
    planned = Step.objects.filter(run=OuterRef("run"), number__gt=OuterRef("number"), planned_by=OuterRef("number"))
    folded = Coalesce("card", Subquery(planned.order_by("number").values("card")[:1]))
    return {(step.run_id, step.number): step for step in Step.objects.filter(is_matched).annotate(folded=folded)}


def _build_match(
    entry: SearchEntry,
    step: Step | None,
    texts_by_part: Mapping[Any, dict[int, str]],
    terms: set[str],
    can_view_steps: bool,
) -> SearchMatch | None:
    run = entry.run
    location = entry.part.capitalize()
    url = run.get_absolute_url()
    if entry.part == Part.STEP and step:
        text = documents.get_step_text(step)[1] if can_view_steps else documents.get_card_text(step)
        if card := step.__dict__["folded"]:
            location = f"Card {card}"
            url = run.get_card_url(card)
        else:
            location = f"Step {step.number}"
            url += f"?tab=events&step={step.number}"
        if entry.tool:
            location += f", {step.name}"
    else:
        texts = texts_by_part[entry.part] if entry.part in texts_by_part else documents.load_run_texts(run, entry.part)
        text = documents.prepare_text(texts.get(entry.number, ""))
        if entry.part == Part.REPORT:
            url += f"?delegation={entry.number}"
        elif run.mode == Run.Mode.CHAT and run.conversation:
            location = "Message"
            url = f"{reverse('conversation', args=[run.conversation])}?turn={run.pk}#turn-{run.pk}"
    if not tokenizer.has_contiguous_terms(text, terms):
        return None
    return SearchMatch(
        entry.pk, run, location, url, documents.build_excerpt(text, terms), can_view_steps and entry.part == Part.STEP
    )
