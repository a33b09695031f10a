"""Changes to a hypothesis's history. Each needs the run's lock, and is applied once for each idempotency `key`."""

from collections.abc import Sequence
from typing import TypedDict, cast

from django.db.models import QuerySet

from runs.models import Run, Stage
from runs.services.lifecycle import log_event
from runs.studies import delegations, monitor
from runs.studies.models import Hypothesis, Study, Verdict
from runsite.lib.errors import InvalidRequestError

NEUTRAL_BELIEF = 0.5


class Claim(TypedDict):
    """The strategizer's verdict, before validation. It is stored in the validator's stage input."""

    hypothesis: int
    verdict: str
    belief: float
    evidence: str
    delegations: list[str]


class ValidatorRuling(TypedDict, total=False):
    """The `data` of a validator's stage. It has a `verdict` and a `belief` only if it weakens the claim."""

    ruling: str
    note: str
    verdict: str
    belief: float


def get_claim(validator: Stage) -> Claim:
    return cast(Claim, validator.input["claim"])


def list_hypotheses(study: Study) -> QuerySet[Hypothesis]:
    return study.hypotheses.prefetch_related("history").order_by("number")


def get_hypothesis(run: Run, number: int) -> Hypothesis:
    if hypothesis := run.study.hypotheses.filter(number=number).first():
        return hypothesis
    count = run.study.hypotheses.count()
    hint = f"They are 1 to {count}." if count else "State one first."
    raise InvalidRequestError(f"There is no hypothesis {number}. {hint}")


def find_verdict(run_id: int, key: str) -> Verdict | None:
    return Verdict.objects.filter(hypothesis__study=run_id, key=key).select_related("hypothesis").first()


def create_hypothesis(run: Run, key: str, statement: str, criterion: str, prediction: str, belief: float) -> Hypothesis:
    if existing := find_verdict(run.pk, key):
        return existing.hypothesis
    hypotheses = run.study.hypotheses
    hypothesis = hypotheses.create(
        number=hypotheses.count() + 1, statement=statement, criterion=criterion, prediction=prediction
    )
    hypothesis.history.create(key=key, verdict=Verdict.Is.OPEN, belief=belief)
    log_event(run, "hypothesis", f"{hypothesis} is stated: {statement}", stage=run.study.root_id)
    return hypothesis


def build_claim(run: Run, number: int, verdict: str, belief: float, evidence: str, cited_names: Sequence[str]) -> Claim:
    """Validate a verdict on the hypothesis `number`. `cited_names` are the delegations that `evidence` comes from."""
    hypothesis = get_hypothesis(run, number)
    names = [stage.name for stage in delegations.resolve_cited_delegations(run.pk, cited_names)]
    is_belief_too_low = verdict == Verdict.Is.SUPPORTED and belief <= NEUTRAL_BELIEF
    is_belief_too_high = verdict == Verdict.Is.FALSIFIED and belief >= NEUTRAL_BELIEF
    if is_belief_too_low or is_belief_too_high:
        raise InvalidRequestError(
            f"`belief` is the chance that {hypothesis} is true, so {belief:g} contradicts `{verdict}`."
        )
    if verdict == Verdict.Is.SUPPORTED:
        tests = delegations.group_tests_by_hypothesis(run.pk).get(number, ())
        attempts = [test.name for test in tests if test.input["falsify"] and delegations.has_performed_test(run, test)]
        if not attempts:
            raise InvalidRequestError(
                f"{hypothesis} cannot be supported before an attempt to falsify it has tested something and finished. "
                f"Delegate one, with hypotheses [{number}] and falsify true."
            )
        names += [name for name in attempts if name not in names]  # The evidence must include every such attempt.
    return {"hypothesis": number, "verdict": verdict, "belief": belief, "evidence": evidence, "delegations": names}


def weaken_claim(claim: Claim, belief: float | None, inconclusive: bool) -> tuple[str, float]:
    """Return the weakened verdict and belief. A validator can move a belief only towards `NEUTRAL_BELIEF`."""
    low, high = sorted((claim["belief"], NEUTRAL_BELIEF))
    if belief is not None and not low <= belief <= high:
        raise InvalidRequestError(f"A weaker belief lies between {low:g} and {high:g}.")
    if inconclusive or belief in (None, claim["belief"], NEUTRAL_BELIEF):
        verdict = Verdict.Is.OPEN if claim["verdict"] == Verdict.Is.OPEN else Verdict.Is.INCONCLUSIVE
        return verdict, NEUTRAL_BELIEF if belief is None else belief
    return claim["verdict"], belief or 0


def record_verdict(run: Run, key: str, claim: Claim, ruling: ValidatorRuling) -> Verdict:
    """Add `claim` to the history, as modified by `ruling`, which is empty if the study has no validator."""
    if existing := find_verdict(run.pk, key):
        return existing
    hypothesis = get_hypothesis(run, claim["hypothesis"])
    fields = {"verdict": claim["verdict"], "belief": claim["belief"], **ruling}
    if ruling.get("ruling") == Verdict.Ruling.REJECTED:
        fields |= {"verdict": hypothesis.now.verdict, "belief": hypothesis.now.belief}
    entry = hypothesis.history.create(
        key=key,
        claimed=claim["verdict"],
        claimed_belief=claim["belief"],
        evidence=claim["evidence"],
        delegations=claim["delegations"],
        **fields,
    )
    log_event(run, "hypothesis", describe_verdict(entry), stage=run.study.root_id)
    monitor.check_claims(run, f"The evidence for {hypothesis}", entry.evidence, key=f"evidence/{key}")
    return entry


def retract_verdict(run: Run, key: str, number: int, reason: str, belief: float) -> Verdict:
    if existing := find_verdict(run.pk, key):
        return existing
    hypothesis = get_hypothesis(run, number)
    if hypothesis.now.verdict == Verdict.Is.OPEN:
        raise InvalidRequestError(f"{hypothesis} is open, so it has no verdict to retract.")
    entry = hypothesis.history.create(key=key, verdict=Verdict.Is.OPEN, belief=belief, evidence=reason, retracts=True)
    log_event(run, "hypothesis", f"The verdict on {hypothesis} is retracted: {reason}", stage=run.study.root_id)
    return entry


def describe_verdict(entry: Verdict) -> str:
    ruling = "" if entry.ruling in ("", Verdict.Ruling.NONE) else f" The validator {entry.ruling} the verdict:"
    return f"{entry.hypothesis} is {entry}.{ruling} {entry.note}".strip()
