"""Summing a batch's wallet charges, and finding the commits that made a batch fail. It mirrors commit.sql."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from runs.models import ZERO
from runs.worker.journal.rows import COMMITTED, UNPRICED, Commit, CommitResult


class RunState(NamedTuple):
    """The columns of a run that commit.sql checks."""

    epoch: int
    commit_count: int
    stop_status: str
    stop_reason: str
    inbox_version: int


class WalletBalance(NamedTuple):
    """The balance of a wallet that has a limit. `held` includes `synthesis_held`."""

    unspent: Decimal
    held: Decimal
    synthesis_held: Decimal


@dataclass
class WalletCharge:
    """What a batch adds to one wallet's columns. `held` includes `synthesis_held`, and `spent` includes `assumed`."""

    spent: Decimal = ZERO
    assumed: Decimal = ZERO
    held: Decimal = ZERO
    synthesis_held: Decimal = ZERO
    need: Decimal | None = None  # How much of the wallet must be available. None means that nothing is checked.

    def add_settlement(self, commit: Commit) -> None:
        self.spent += commit.totals.cost + commit.totals.assumed
        self.assumed += commit.totals.assumed
        self.held -= commit.released

    def add_reservation(self, commit: Commit) -> None:
        self.held += commit.hold + commit.synthesis_change
        self.synthesis_held += commit.synthesis_change


NO_CHARGE = WalletCharge()


def sum_wallet_charges(commits: Sequence[Commit]) -> dict[int, WalletCharge]:
    """Return the charges of the wallets that `commits` change or check, in id order, which is the lock order."""
    charges: dict[int, WalletCharge] = defaultdict(WalletCharge)
    for commit in commits:
        for wallet_id in commit.wallets:
            charges[wallet_id].add_settlement(commit)
            charges[wallet_id].add_reservation(commit)
    for commit in commits:
        if not commit.needs_funds:
            continue
        for wallet_id in commit.wallets:
            charge = charges[wallet_id]
            is_unpriced = commit.opens_unpriced_step or charge.need == UNPRICED
            charge.need = UNPRICED if is_unpriced else charge.spent + charge.held
    return {wallet_id: charge for wallet_id, charge in sorted(charges.items()) if charge != NO_CHARGE}


def find_conflicts(
    commits: Sequence[Commit], runs: Mapping[int, RunState], balances: Mapping[int, WalletBalance]
) -> dict[int, CommitResult]:
    """Return results by run id for a batch that was not written. Commits without a result can be sent again."""
    results: dict[int, CommitResult] = {}
    remaining: list[Commit] = []
    for commit in commits:
        if result := _check_run_state(commit, runs.get(commit.totals.run)):
            results[commit.totals.run] = result
        else:
            remaining.append(commit)
    results.update(_find_wallet_conflicts(remaining, balances))
    return results


def _check_run_state(commit: Commit, run: RunState | None) -> CommitResult | None:
    totals = commit.totals
    if run is None or run.epoch != totals.epoch or run.commit_count not in (totals.old_count, totals.new_count):
        return CommitResult("lost")
    if run.commit_count == totals.new_count:
        return COMMITTED  # An earlier try succeeded, and the connection was lost before its response.
    if totals.checks_stop and run.stop_reason:
        return CommitResult("stop", run.stop_status, run.stop_reason, run.inbox_version)
    if totals.seen_version is not None and run.inbox_version > totals.seen_version:
        return CommitResult("inbox", run.stop_status, run.stop_reason, run.inbox_version)
    return None


def _find_wallet_conflicts(
    commits: Sequence[Commit], balances: Mapping[int, WalletBalance]
) -> Iterator[tuple[int, CommitResult]]:
    """Grant reservations in the order of `commits`, and yield the run id and result of each that does not fit."""
    charges: dict[int, WalletCharge] = defaultdict(WalletCharge)
    for commit in commits:
        for wallet_id in commit.wallets:
            charges[wallet_id].add_settlement(commit)
            if not commit.needs_funds:
                charges[wallet_id].add_reservation(commit)
    for commit in commits:
        if not commit.needs_funds:
            continue
        limited_ids = [wallet_id for wallet_id in commit.wallets if wallet_id in balances]
        results = [_check_funds(commit, pk, balances[pk], charges[pk]) for pk in limited_ids]
        conflicts = [result for result in results if result]
        if conflicts:
            # A permanent conflict takes precedence over `held`, which is retried.
            yield commit.totals.run, min(conflicts, key=lambda result: result.refusal == "held")
        else:
            for wallet_id in limited_ids:
                charges[wallet_id].add_reservation(commit)


def _check_funds(commit: Commit, wallet_id: int, balance: WalletBalance, charge: WalletCharge) -> CommitResult | None:
    """Return why `commit` does not fit in the wallet after the batch's `charge`. Only `held` is worth a retry."""
    if commit.opens_unpriced_step:
        return CommitResult("unpriced", wallet=wallet_id)
    unspent = balance.unspent - charge.spent
    held = balance.held + charge.held
    if commit.hold + commit.synthesis_change <= unspent - held:
        return None
    if commit.hold + commit.totals.synthesis_held > unspent:
        return CommitResult("insufficient", wallet=wallet_id)
    has_synthesis_hold = commit.totals.synthesis_held > commit.synthesis_change
    has_requests_in_flight = held > balance.synthesis_held + charge.synthesis_held
    if has_synthesis_hold and not has_requests_in_flight:
        # Runs that kept their own synthesis hold while they waited for each other's would deadlock.
        return CommitResult("held_for_synthesis", wallet=wallet_id)
    return CommitResult("held", wallet=wallet_id)
