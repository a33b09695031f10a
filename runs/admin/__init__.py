"""The admin console's pages for runs, steps, interrupts, notes and wallets."""

from runs.admin import interrupts, runs, steps, wallets

__all__ = ["interrupts", "runs", "steps", "wallets"]
