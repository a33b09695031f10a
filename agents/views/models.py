"""The server admin's pages for models, the local model and the web search service."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_GET, require_http_methods, require_POST
from django_htmx.http import HttpResponseClientRedirect, HttpResponseClientRefresh

from agents.forms import ModelSettingsForm, SearchServiceForm
from agents.llm import catalog
from agents.llm.prices import get_model_rates
from agents.llm.probe import ProbeResult, probe_model
from agents.models import LocalModel, Model, SearchService
from runsite.accounts.permissions import get_request_user, record_audit_entry, restrict_to_server_admins
from runsite.lib.htmx import HtmxRequest


@require_GET
@restrict_to_server_admins
def list_models(request: HttpRequest) -> HttpResponse:
    context = {
        "models": [(model, get_model_rates(model)) for model in Model.objects.order_by("name")],
        "default_model": catalog.get_default_model(),
        "search_service": SearchService.objects.first(),
        **build_local_model_context(),
    }
    return render(request, "agents/models/list.html", context)


@restrict_to_server_admins
def edit_model(request: HtmxRequest, pk: int | None = None) -> HttpResponse:
    form = ModelSettingsForm(request.POST or None, instance=get_object_or_404(Model, pk=pk) if pk else None)
    if form.is_valid():
        model = catalog.save_model(form.instance, user=get_request_user(request))
        messages.success(request, f"Saved {model}.")
        return HttpResponseClientRedirect(reverse("models")) if request.htmx else redirect("models")
    if request.htmx:  # The form is not rendered again, so it keeps the API key that the user has entered.
        return _render_form_error(request, form)
    return render(request, "agents/models/edit.html", {"form": form, "pk": pk})


@require_POST
@restrict_to_server_admins
def check_model(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    """Probe the model with the form's unsaved values, or as it is stored if the request has no form."""
    model = get_object_or_404(Model, pk=pk) if pk else Model()
    if not pk or "name" in request.POST:
        form = ModelSettingsForm(request.POST, instance=model)
        if not form.is_valid():
            return _render_form_error(request, form)
    return render(request, "agents/models/_probe_result.html", {"result": probe_model(model)})


def _render_form_error(request: HttpRequest, form: ModelSettingsForm) -> HttpResponse:
    """Render the form's first error in the place of a probe's result."""
    field_name, errors = next(iter(form.errors.items()))
    message = f"{form[field_name].label}: {errors[0]}" if field_name in form.fields else str(errors[0])
    return render(request, "agents/models/_probe_result.html", {"result": ProbeResult(False, message)})


@require_POST
@restrict_to_server_admins
def delete_model(request: HttpRequest, pk: int) -> HttpResponse:
    catalog.delete_model(get_object_or_404(Model, pk=pk), user=get_request_user(request))
    return HttpResponseClientRedirect(reverse("models"))


def build_local_model_context() -> dict[str, object]:
    """Return the context of `agents/models/_local_model.html`."""
    return {
        "local_model": LocalModel.objects.first(),
        "default_source": LocalModel.DEFAULT_SOURCE,
        "default_size": LocalModel.DEFAULT_SIZE,
    }


@require_http_methods(["GET", "POST"])
@restrict_to_server_admins
def manage_local_model(request: HttpRequest) -> HttpResponse:
    """POST starts or retries the installation. GET polls its progress, and reloads the page once it is ready."""
    if request.method == "POST":
        local_model = LocalModel.objects.first()
        if local_model is None or local_model.state == LocalModel.State.FAILED:
            catalog.request_local_model(local_model.source if local_model else LocalModel.DEFAULT_SOURCE)
            record_audit_entry(get_request_user(request), "added the model", catalog.LOCAL_MODEL_NAME)
    elif LocalModel.objects.filter(state=LocalModel.State.READY).exists():
        return HttpResponseClientRefresh()
    return render(request, "agents/models/_local_model.html", build_local_model_context())


@restrict_to_server_admins
def edit_search_service(request: HttpRequest) -> HttpResponse:
    user = get_request_user(request)
    form = SearchServiceForm(request.POST or None, instance=SearchService.objects.first())
    if "remove" in request.POST:
        SearchService.objects.all().delete()
        record_audit_entry(user, "removed the search service", "")
    elif form.is_valid():
        record_audit_entry(user, "set the search service", form.save())
    else:
        return render(request, "agents/models/search_service.html", {"form": form})
    return redirect("models")
