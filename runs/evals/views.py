"""Pages for an agent's eval cases and evaluations."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from agents.forms import RevisionNumberForm
from agents.llm import catalog
from agents.permissions import get_agent_or_404, get_revision_or_404
from runs.evals import cases, results, services
from runs.evals.forms import CaseForm, DeleteCaseForm, EvaluationForm
from runs.evals.models import Case, Evaluation
from runs.evals.permissions import get_evaluation_or_404
from runs.permissions import Permission, get_run_or_404
from runsite.accounts.models import Role
from runsite.accounts.permissions import get_request_user, has_role, require_role
from runsite.lib.formatting import format_count
from runsite.lib.htmx import HtmxRequest

MAX_LISTED_EVALUATIONS = 20
MAX_LISTED_REVISIONS = 20
MAX_BYTES_PER_CHARACTER = 4


@require_GET
def show_evals(request: HttpRequest, project: str, name: str) -> HttpResponse:
    user = get_request_user(request)
    agent = get_agent_or_404(user, name, project, Role.VIEWER, drafts=True)
    evaluations = results.annotate_totals(Evaluation.objects.filter(revision__agent=agent))
    context = {
        "agent": agent,
        "cases": list(agent.cases.order_by("pk")),
        "evaluations": evaluations.order_by("-pk")[:MAX_LISTED_EVALUATIONS],
        "revisions": agent.revisions.defer("files", "lock").order_by("-number")[:MAX_LISTED_REVISIONS],
        "model_names": catalog.list_model_names(),
        "scorers": Evaluation.Scorer.choices,
        "can_edit": has_role(user, agent.project_id, Role.MEMBER),
    }
    return render(request, "evals/overview.html", context)


@require_http_methods(["GET", "POST"])
def manage_cases(request: HttpRequest, project: str, name: str) -> HttpResponse:
    """GET exports the cases. POST imports a file of cases, or deletes one case."""
    role = Role.VIEWER if request.method == "GET" else Role.MEMBER
    agent = get_agent_or_404(get_request_user(request), name, project, role, drafts=True)
    if request.method == "GET":
        response = HttpResponse(cases.serialize_cases(agent.cases.order_by("pk")), "application/jsonl")
        response["Content-Disposition"] = content_disposition_header(True, f"{agent}.jsonl") or ""
        return response
    upload = request.FILES.get("file")
    if upload:
        file_name = str(upload.name)
        # In any encoding, this is enough for the decoded text to exceed the limit if the whole file does.
        content = upload.read(MAX_BYTES_PER_CHARACTER * (cases.MAX_FILE_BYTES + 1))
        imported_cases = cases.parse_cases(cases.decode_case_file(content, file_name), file_name)
        cases.save_cases(agent, imported_cases)
        messages.success(request, f"Imported {format_count(len(imported_cases), 'case')}.")
    else:
        agent.cases.filter(pk=DeleteCaseForm.parse(request.GET)["case_id"]).delete()
    return HttpResponseClientRefresh()


@require_http_methods(["GET", "POST"])
def save_case(request: HttpRequest, ref: str) -> HttpResponse:
    """GET renders the dialog that makes a case of a run, and POST saves it."""
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.VIEW, ref=ref)
    require_role(user, run.project_id, Role.MEMBER)
    if request.method == "POST":
        case = cases.validate_case({"id": Case.get_key_for(run), **CaseForm.parse(request.POST)})
        cases.save_cases(run.agent, [case])
    return render(request, "evals/_save_case_dialog.html", {"run": run, "is_saved": request.method == "POST"})


@require_POST
def start_evaluation(request: HttpRequest, project: str, name: str) -> HttpResponse:
    user = get_request_user(request)
    revision_number = RevisionNumberForm.parse(request.POST)["revision"]
    revision = get_revision_or_404(user, name, project, Role.MEMBER, revision_number)
    evaluation = services.start_evaluation(revision, user=user, **EvaluationForm.parse(request.POST))
    return HttpResponseClientRedirect(evaluation.get_absolute_url())


@require_http_methods(["GET", "POST"])
def show_evaluation(request: HtmxRequest, pk: int) -> HttpResponse:
    """POST stops the evaluation. An HTMX request gets only the results."""
    user = get_request_user(request)
    evaluation = get_evaluation_or_404(user, pk, Role.MEMBER if request.method == "POST" else Role.VIEWER)
    if request.method == "POST":
        services.stop_evaluation(evaluation, user=user)
    report = results.build_evaluation_report(evaluation)
    context = {
        **report,
        "compared_evaluations": [column for column in (report["evaluation"], report["previous"]) if column],
        "can_edit": has_role(user, evaluation.revision.agent.project_id, Role.MEMBER),
    }
    return render(request, "evals/evaluation.html#results" if request.htmx else "evals/evaluation.html", context)
