"""Conflict detection for a batch of commits from several runs."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.worker.journal.commit_conflicts import RunState, WalletBalance, find_conflicts, sum_wallet_charges
from runs.worker.journal.rows import COMMITTED, Commit, RunTotals

cents = st.integers(0, 6).map(lambda amount: Decimal(amount) / 100)
wallets = st.sampled_from([(1, 2), (1, 3), (4, 2)])


def create_commit(run, cost, wallets, released, hold, old_synthesis_hold, new_synthesis_hold):
    totals = RunTotals(run, 1, new_count=1, cost=cost, synthesis_held=new_synthesis_hold)
    return Commit(totals, wallets, released, hold, new_synthesis_hold - old_synthesis_hold)


@st.composite
def generate_batch(draw):
    """Commits, and the funds of wallets that hold at least what those release. Wallet 4 has no limit."""
    commits = [
        create_commit(run, draw(cents), draw(wallets), *draw(st.tuples(*[cents] * 4)))
        for run in range(draw(st.integers(1, 6)))
    ]
    funds = {}
    for wallet in (1, 2, 3):
        wallet_commits = [commit for commit in commits if wallet in commit.wallets]
        synthesis_held = sum(commit.totals.synthesis_held - commit.synthesis_change for commit in wallet_commits)
        held = draw(cents) + synthesis_held + sum(commit.released for commit in wallet_commits)
        funds[wallet] = WalletBalance(draw(cents) * 8, held, synthesis_held)
    return commits, funds


def passes_funds_check(commits, funds):
    """Whether the batch passes the funds check of commit.sql."""
    needs = {wallet: charge.need for wallet, charge in sum_wallet_charges(commits).items() if charge.need is not None}
    return all(need <= funds[wallet].unspent - funds[wallet].held for wallet, need in needs.items() if wallet in funds)


def find_funds_conflicts(commits, funds):
    return find_conflicts(commits, {commit.totals.run: RunState(1, 0, "", "", 0) for commit in commits}, funds)


@given(generate_batch())
def test_batch_fails_only_if_some_commit_conflicts_and_remainder_fits(batch):
    commits, funds = batch
    conflicts = find_funds_conflicts(commits, funds)
    if any(commit.needs_funds and commit.hold + commit.synthesis_change < 0 for commit in commits):
        # A later commit's release can make a batch fit as a whole. The writer then never calls `find_conflicts`.
        assert conflicts or passes_funds_check(commits, funds)
    else:
        assert bool(conflicts) != passes_funds_check(commits, funds)
    for commit in (commit for commit in commits if commit.totals.run in conflicts):
        assert commit.needs_funds
        commit.hold = commit.synthesis_change = Decimal(0)
    assert passes_funds_check(commits, funds)


@pytest.mark.parametrize(
    ("own_synthesis_hold", "in_flight", "expected"),
    [(1, 0, "held_for_synthesis"), (1, 1, "held"), (0, 0, "held")],
)
def test_run_with_synthesis_hold_never_waits_for_another(own_synthesis_hold, in_flight, expected):
    commit = create_commit(0, 0, (1, 4), 0, 1, own_synthesis_hold, 1)
    funds = {1: WalletBalance(unspent=5 + in_flight, held=5 + in_flight, synthesis_held=5)}
    assert find_funds_conflicts([commit], funds)[0].refusal == expected


def test_commit_is_checked_against_its_own_run_state():
    rows = {
        "clear": RunState(1, 4, "", "", 0),
        "committed": RunState(1, 5, "stopped", "Asked.", 0),
        "reclaimed": RunState(2, 4, "", "", 0),
        "superseded": RunState(1, 6, "", "", 0),
        "stopped": RunState(1, 4, "stopped", "Asked.", 0),
        "noted": RunState(1, 4, "", "", 1),
    }
    commits = [Commit(RunTotals(run, 1, 4, 5, checks_stop=True, seen_version=0), (1, 2)) for run in (*rows, "deleted")]
    conflicts = find_conflicts(commits, rows, {})
    assert conflicts.pop("committed") is COMMITTED
    assert {run: conflict.refusal for run, conflict in conflicts.items()} == {
        "reclaimed": "lost",
        "superseded": "lost",
        "stopped": "stop",
        "noted": "inbox",
        "deleted": "lost",
    }
