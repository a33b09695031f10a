"""Whether each open socket's user is still signed in, and with which roles. One read serves a whole process."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from django.contrib.sessions.models import Session
from django.db.models.functions import Now

from runsite.accounts.models import User
from runsite.lib.database.async_calls import run_in_database_thread

ROLE_COLUMNS = ("is_superuser", "memberships__project", "memberships__role")

type Roles = frozenset[tuple[object, ...]]  # Rows of `ROLE_COLUMNS`. A user without a membership also has one row.


class SessionIdentity(NamedTuple):
    session_key: str
    user_id: int
    password_hash: str  # A session ends when this changes.


class RolesChangedError(Exception):
    """A page was rendered for another user, or for other roles than its user has now."""


# The key is unique to a socket, because several sockets can share a session.
_tracked_sessions: dict[object, SessionIdentity] = {}


@contextmanager
def track_session(session: SessionIdentity) -> Iterator[None]:
    """Include `session` in the result of `fetch_tracked_roles`."""
    key = object()
    _tracked_sessions[key] = session
    try:
        yield
    finally:
        del _tracked_sessions[key]


async def fetch_tracked_roles() -> dict[SessionIdentity, Roles | None]:
    return await run_in_database_thread(_load_roles, set(_tracked_sessions.values()))


async def fetch_roles(session: SessionIdentity) -> Roles | None:
    """Return None if the session has ended."""
    roles_by_session = await run_in_database_thread(_load_roles, [session])
    return roles_by_session[session]


def _load_roles(sessions: Collection[SessionIdentity]) -> dict[SessionIdentity, Roles | None]:
    unexpired = Session.objects.filter(pk__in={session.session_key for session in sessions}, expire_date__gt=Now())
    valid_keys = set(unexpired.values_list("pk", flat=True))
    users = User.objects.filter(pk__in={session.user_id for session in sessions}, is_active=True)
    rows_by_user = defaultdict(set)
    for user_id, password_hash, *role in users.values_list("pk", "password", *ROLE_COLUMNS):
        rows_by_user[user_id, password_hash].add(tuple(role))
    roles_by_session: dict[SessionIdentity, Roles | None] = {}
    for session in sessions:
        rows = rows_by_user[session.user_id, session.password_hash]
        roles_by_session[session] = frozenset(rows) if rows and session.session_key in valid_keys else None
    return roles_by_session


def compute_roles_digest(user: User) -> str:
    rows = User.objects.filter(pk=user.pk).order_by("memberships__project").values_list("pk", *ROLE_COLUMNS)
    return hashlib.sha256(repr(list(rows)).encode()).hexdigest()[:16]
