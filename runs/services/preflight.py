"""The start dialog's checks. They are free, and the dialog starts no run while one of them is blocked."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from django.db.models import Q

from agents.config.schema import AgentConfig
from agents.llm import catalog
from agents.llm.prices import find_unenforceable_limit, get_model_rates
from agents.llm.probe import check_model_server
from agents.models import Model, Revision
from agents.services import revisions
from runs.models import Run, Worker
from runs.services.kinds import CheckStatus, PreflightCheck, get_kind
from runs.services.start import resolve_limits, resolve_queue
from runsite.accounts.models import User, Wallet
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_usd


def list_models(config: AgentConfig) -> list[Model]:
    """Return the config's models, the entry agent's first. Code that names no model may never request one."""
    members = (*config.roles.values(), config.critic, config.validator, *config.nodes)
    other_names = {member.model for member in members if member and member.model} - {config.model}
    own = [catalog.get_agent_model(config)] if config.is_loop or config.model or config.model_function else []
    return [*own, *map(catalog.get_model, sorted(other_names))]


def run_checks(revision: Revision, user: User) -> list[PreflightCheck]:
    try:
        models = list_models(revision.config)
        model_check = _check_models(models)
    except InvalidRequestError as error:
        models, model_check = [], PreflightCheck("Model reachable", CheckStatus.BLOCKED, str(error))
    own = get_kind(revision.config.kind).list_checks(revision)
    checks = [
        _check_config(revision),
        model_check,
        _check_funds(revision, user, models),
        _check_workers(revision.config),
        *own,
    ]
    return sorted(checks, key=lambda check: list(CheckStatus).index(check.status))


def _check_config(revision: Revision) -> PreflightCheck:
    try:
        revisions.validate_agent_files(
            revision.agent.project, revision.agent.name, revision.files, local=bool(revision.local)
        )
    except InvalidRequestError as error:
        return PreflightCheck("Config valid", CheckStatus.BLOCKED, str(error))
    return PreflightCheck("Config valid", CheckStatus.PASSED, "All that it names is on this server.")


def _check_models(models: list[Model]) -> PreflightCheck:
    with ThreadPoolExecutor(8) as threads:
        findings = list(threads.map(check_model_server, models))
    failures = [finding for finding in findings if not finding.ok]
    message = " ".join(finding.message for finding in failures or findings)
    return PreflightCheck(
        "Model reachable", CheckStatus.BLOCKED if failures else CheckStatus.PASSED, message or "It names no model."
    )


def _check_funds(revision: Revision, user: User, models: list[Model]) -> PreflightCheck:
    config = revision.config
    wallets = Wallet.objects.filter(Q(user=user) | Q(project=revision.agent.project_id))
    balances = {str(wallet): wallet.limit_usd - wallet.spent_usd for wallet in wallets if wallet.limit_usd is not None}
    budget = resolve_limits(config, Run.Mode.AGENT)["usd"]
    rates = [(model, get_model_rates(model)) for model in models]
    if unpriced := next((model for model, rate in rates if rate is None), None):
        if find_unenforceable_limit(unpriced, revision, wallets):
            return PreflightCheck(
                "Funds", CheckStatus.BLOCKED, f"{unpriced} has no price, so it cannot keep to a dollar limit."
            )
        return PreflightCheck(
            "Funds", CheckStatus.PASSED, f"{unpriced} has no price, so only the step and time limits hold for it."
        )
    # A step starts only if an answer still fits after it, and each reserves the whole output cap.
    min_reservation = max(
        (2 * rate.compute_max_cost(1, model.max_output_tokens) for model, rate in rates if rate), default=Decimal(0)
    )
    source, available = min({"the run's budget": budget, **balances}.items(), key=lambda pair: pair[1])
    balance_text = f"{format_usd(max(available, Decimal(0)))} is left in {source}"
    if min_reservation and available < min_reservation:
        return PreflightCheck(
            "Funds",
            CheckStatus.BLOCKED,
            f"A first step reserves at least {format_usd(min_reservation)}, and {balance_text}.",
        )
    if min_reservation and available < budget:
        return PreflightCheck(
            "Funds",
            CheckStatus.NEEDS_REVIEW,
            f"{balance_text}, which is less than the run's budget of {format_usd(budget)}.",
        )
    return PreflightCheck("Funds", CheckStatus.PASSED, f"It can spend up to {format_usd(max(available, Decimal(0)))}.")


def _check_workers(config: AgentConfig) -> PreflightCheck:
    queue = resolve_queue(config.launch)
    if config.launch.launcher:
        return PreflightCheck(
            "A worker listening", CheckStatus.PASSED, f"The launcher {config.launch.launcher} will start one."
        )
    if Worker.filter_listening(queue).exists():
        return PreflightCheck("A worker listening", CheckStatus.PASSED, f"On the queue {queue}.")
    return PreflightCheck("A worker listening", CheckStatus.BLOCKED, f"Start one with: runsite worker --queue {queue}")
