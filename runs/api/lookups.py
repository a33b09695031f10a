"""Resolving the run in a REST path. Importing this module registers the path converter `run`."""

from django.http import Http404
from django.urls import register_converter

from runs.models import Run
from runs.permissions import Permission, get_run_or_404
from runsite.accounts.models import User
from runsite.lib.errors import NotFoundError
from runsite.lib.formatting import RUN_REF_PATTERN

type RunKey = int | str  # A run's id or its ref.


class RunKeyConverter:
    regex = f"[0-9]{{1,18}}|{RUN_REF_PATTERN}"

    def to_python(self, value: str) -> RunKey:
        return int(value) if value.isdigit() else value

    def to_url(self, value: RunKey) -> str:
        return str(value)


register_converter(RunKeyConverter, "run")


def resolve_run(user: User, key: RunKey, permission: Permission = Permission.VIEW) -> Run:
    """Return the run, if `user` has `permission` for it."""
    lookup = {"pk": key} if isinstance(key, int) else {"ref": key}
    try:
        return get_run_or_404(user, permission, **lookup)
    except Http404:
        raise NotFoundError(f"There is no run {key} that you can see. `runsite runs` lists the newest.") from None
