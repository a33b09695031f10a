"""Child-process slots are shared among users, and waiting for one does not count towards a timeout."""

import asyncio
from contextlib import ExitStack

import pytest

from agents.llm.providers import run_on_new_loop
from agents.runtime.journal import GracefulStop
from agents.tools.child_process.slots import ChildSlots, slot_user_id
from runs.models import Run
from runs.worker.context.lease import Lease
from runs.worker.steps.tool_timeout import apply_tool_timeout
from runsite.lib.fair_share import SlotQueue


class SlotHolders:
    """Calls that hold a slot until they are cancelled."""

    def __init__(self, slot_count):
        self.slots = ChildSlots(slot_count)
        self.started_user_ids = []

    async def _hold_slot(self, user_id):
        slot_user_id.set(user_id)
        async with self.slots.acquire():
            self.started_user_ids.append(user_id)
            await asyncio.Future()

    async def start(self, *user_ids):
        tasks = [asyncio.create_task(self._hold_slot(user_id)) for user_id in user_ids]
        await run_ready_tasks()
        return tasks


async def run_ready_tasks():
    for _ in range(5):
        await asyncio.sleep(0)


def create_lease(mode="agent"):
    return Lease(Run(kind="loop", mode=mode, limit_seconds=600))


def test_one_user_cannot_hold_every_slot():
    async def run_scenario():
        holders = SlotHolders(4)
        await holders.start(1, 1, 1, 1, 1, 2)
        assert holders.started_user_ids == [1, 1, 1, 2]

    run_on_new_loop(run_scenario())


def test_released_slot_goes_to_waiter_with_fewest_slots():
    async def run_scenario():
        holders = SlotHolders(4)
        tasks = await holders.start(1, 1, 1, 2, 1, 2, 4, 3)
        tasks[6].cancel()
        tasks[0].cancel()
        await run_ready_tasks()
        assert holders.started_user_ids[4:] == [3]

    run_on_new_loop(run_scenario())


@pytest.mark.parametrize("mode", ["agent", "chat"])
def test_timeout_starts_after_slot_is_granted(mode):
    async def run_scenario():
        holders = SlotHolders(1)
        has_started = False
        (holder,) = await holders.start(1)
        asyncio.get_running_loop().call_later(0.1, holder.cancel)
        with pytest.raises(TimeoutError):
            async with apply_tool_timeout(create_lease(mode), 0.03), holders.slots.acquire():
                has_started = True
                await asyncio.Future()
        assert has_started

    run_on_new_loop(run_scenario())


def test_stop_cancels_wait_for_slot():
    async def run_scenario():
        holders = SlotHolders(1)
        lease = create_lease()
        await holders.start(1)
        asyncio.get_running_loop().call_soon(lease.apply_signals, "stopped", "Stopped by Al.")
        with pytest.raises(GracefulStop, match="Stopped by Al"):
            async with apply_tool_timeout(lease, 60), holders.slots.acquire():
                pass

    run_on_new_loop(run_scenario())


def test_one_run_leaves_slots_for_other_runs_of_its_owner():
    async def request_slots():
        queue = SlotQueue(64)
        with ExitStack() as exits:
            fan_out = [exits.enter_context(queue.request(user_id=1, run_id=1)) for _ in range(60)]
            other_runs = [exits.enter_context(queue.request(user_id=1, run_id=run_id)) for run_id in range(2, 8)]
            assert sum(grant.done() for grant in fan_out) == 46
            assert all(grant.done() for grant in other_runs)

    run_on_new_loop(request_slots())
