"""Granting an agent's code access beyond its sandbox: secrets, network hosts, and trust."""

import re

from agents.models import Agent, Revision, Secret
from runsite.accounts.models import User
from runsite.accounts.permissions import record_audit_entry
from runsite.lib.errors import InvalidRequestError, NotFoundError
from runsite.lib.secrets import encrypt_secret

RESERVED_NAME_PATTERN = re.compile(r"OPENAI_(API_KEY|BASE_URL|API_BASE)|(HTTPS?|NO)_PROXY|PATH|HOME", re.IGNORECASE)
MIN_SECRET_LENGTH = 6
MAX_SECRET_LENGTH = 20_000
HOST_PATTERN = re.compile(r"(?:(?P<scheme>https?)://)?(?P<name>[a-z0-9][a-z0-9.-]{0,252})(?::(?P<port>[0-9]{1,5}))?/?")


def set_secret(agent: Agent, name: str, value: str, *, user: User) -> Secret:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
        raise InvalidRequestError("A secret's name is that of an environment variable, such as CRM_TOKEN.")
    if RESERVED_NAME_PATTERN.fullmatch(name):
        raise InvalidRequestError(f"Runsite sets {name} in every host. Give the secret another name.")
    if not MIN_SECRET_LENGTH <= len(value) <= MAX_SECRET_LENGTH:
        raise InvalidRequestError(
            f"A secret has {MIN_SECRET_LENGTH} to {MAX_SECRET_LENGTH:,} characters. "
            "A shorter one could not be told from ordinary text, and kept out of the record."
        )
    encrypted_value = encrypt_secret(value)
    record_audit_entry(user, "set the secret", f"{name} of {agent.project}/{agent}", project_id=agent.project_id)
    secret, _ = agent.secrets.update_or_create(name=name, defaults={"encrypted_key": encrypted_value})
    return secret


def delete_secret(agent: Agent, name: str, *, user: User) -> None:
    deleted_count, _ = agent.secrets.filter(name=name).delete()
    if not deleted_count:
        raise NotFoundError(f"Agent {agent} has no secret named {name}.")
    record_audit_entry(user, "removed the secret", f"{name} of {agent.project}/{agent}", project_id=agent.project_id)


def _normalize_host(host: str) -> str:
    """Return `host` as `name:port`. The default port is 80 for `http://`, and otherwise 443."""
    match = HOST_PATTERN.fullmatch(host.lower())
    if not match:
        raise InvalidRequestError(f"{host[:80]!r} is not a host. Write it like api.example.com or 10.0.0.5:8080.")
    default_port = 80 if match["scheme"] == "http" else 443
    return f"{match['name']}:{int(match['port'] or default_port)}"


def grant_hosts(agent: Agent, hosts: list[str], *, user: User) -> None:
    """Replace the list of hosts that the agent's sandbox may connect to."""
    granted = [_normalize_host(host) for host in hosts]
    if granted != agent.hosts:
        agent.hosts = granted
        agent.save(update_fields=["hosts"])
        record_audit_entry(
            user,
            "granted hosts to",
            f"{agent.project}/{agent}: {', '.join(granted) or 'none'}",
            project_id=agent.project_id,
        )


def set_revision_trust(revision: Revision, trusted: bool, *, user: User) -> None:
    if revision.local and not trusted:
        raise InvalidRequestError(
            "This code was named at start-up and is not among the agent's files, so no sandbox can hold it."
        )
    if trusted != revision.trusted:
        revision.trusted = trusted
        revision.save(update_fields=["trusted"])
        record_audit_entry(
            user,
            "trusted" if trusted else "stopped trusting",
            f"{revision.agent.project}/{revision}",
            project_id=revision.agent.project_id,
        )
