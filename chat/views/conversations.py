"""The home page, the list of conversations and a conversation's page."""

from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import OuterRef, Q, Subquery
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from agents.llm import catalog
from agents.llm.demo import DEMO_GOALS
from agents.models import Agent
from agents.permissions import list_visible_agents
from agents.views.models import build_local_model_context
from chat import presenters
from chat.forms import AskWhyForm, ConversationPageForm, ConversationSearchForm, HomeForm
from chat.models import Message
from chat.permissions import get_attachment_or_404, get_conversation_or_404, search_conversations
from chat.services import ask_why, turns
from chat.services.branches import MessageTree
from runs.models import Run
from runs.permissions import Permission, get_run_or_404
from runs.services import files
from runs.services.kinds import get_kind
from runsite.accounts.models import Role
from runsite.accounts.permissions import get_request_user, get_user_projects

CONVERSATIONS_PER_PAGE = 50


@require_GET
def show_home(request: HttpRequest) -> HttpResponse:
    user = get_request_user(request)
    default_model = catalog.get_default_model()
    agents = list(list_visible_agents(user, Role.MEMBER).order_by("project__name", "name"))
    requested_id = HomeForm.parse(request.GET)["agent_id"]
    last_used_id = user.runs.order_by("-pk").values_list("agent", flat=True).first()
    requested_agents = [agent for agent in agents if agent.pk == requested_id]
    # The demo is not restored as the last used agent, because users move on from it once the server has a model.
    last_used_agents = [agent for agent in agents if agent.pk == last_used_id and agent.name != catalog.DEMO_MODEL_NAME]
    local_agents = [agent for agent in agents if agent.published and agent.published.local]
    local_agents.sort(key=lambda agent: agent.published_id or 0, reverse=True)
    starter_name = "general" if default_model else catalog.DEMO_MODEL_NAME
    starter_agents = [agent for agent in agents if agent.name == starter_name]
    selected_agent = next(iter(requested_agents + last_used_agents + local_agents + starter_agents + agents), None)
    context = {
        "agents": agents,
        "selected_agent": selected_agent,
        "selected_mode": _get_default_mode(selected_agent),
        "has_several_projects": len({agent.project_id for agent in agents}) > 1,
        "has_project": bool(agents) or get_user_projects(user).exists(),
        "has_model": bool(default_model or local_agents),
        "upload_limits": presenters.build_upload_limits(None),
        "demo_agent": starter_agents[0] if starter_agents and not default_model else None,
        "demo_goals": DEMO_GOALS,
        **build_local_model_context(),
    }
    return render(request, "chat/home.html", context)


def _get_default_mode(agent: Agent | None) -> Run.Mode:
    config = agent.published.config if agent and agent.published else None
    if config and config.code and not get_kind(config.kind).prefers_agent_mode:
        return Run.Mode.CHAT
    return Run.Mode.AGENT


@require_GET
def list_conversations(request: HttpRequest) -> HttpResponse:
    query = ConversationSearchForm.parse(request.GET)["query"]
    conversations = search_conversations(get_request_user(request), query)
    conversations = conversations.select_related("agent", "owner").order_by("-updated_at")
    terms = query.split()
    if terms:
        matches = Message.objects.filter(conversation=OuterRef("pk"), text__icontains=terms[0]).order_by("-pk")
        conversations = conversations.annotate(matching_run_id=Subquery(matches.values("run")[:1]))
    page = Paginator(conversations, CONVERSATIONS_PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "chat/list.html", {"page": page, "query": query})


@require_GET
def show_conversation(request: HttpRequest, pk: UUID) -> HttpResponse:
    """With `before`, render only that page of earlier turns."""
    user = get_request_user(request)
    conversation = get_conversation_or_404(user, pk)
    data = ConversationPageForm.parse(request.GET)
    before = data["before"]
    tree = MessageTree(conversation)
    other_head = None
    if data["turn"] and all(message.run_id != data["turn"] for message in tree.branch):
        other_head = tree.get_branch_head(data["turn"])
    page = presenters.load_turns(conversation, Q(pk__lt=before) if before else Q(), other_head)
    current_turn = None if before else presenters.select_current_turn(page)
    context = presenters.build_conversation_context(user, conversation, current_turn)
    context |= {"turns": page, "has_more": len(page) == presenters.TURNS_PER_PAGE}
    if other_head:  # Another branch cannot change, so it is read-only and gets no live updates.
        context |= {
            "other_branch_run_id": data["turn"],
            "run_ids": ",".join(str(turn.run.pk) for turn in page),
            "can_write": False,
            "can_control": False,
        }
    return render(request, "chat/conversation.html#turns" if before else "chat/conversation.html", context)


@require_POST
def create_follow_up(request: HttpRequest, ref: str) -> HttpResponse:
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.CONTROL, ref=ref)
    return redirect(turns.create_follow_up(run, user=user))


@require_POST
def open_ask_why(request: HttpRequest, ref: str) -> HttpResponse:
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.COPY, ref=ref)
    data = AskWhyForm.parse(request.POST)
    return redirect(ask_why.open_ask_why_conversation(run, data["agent"], user=user, fork=not data["feeds"]))


@require_GET
def download_attachment(request: HttpRequest, pk: int) -> StreamingHttpResponse:
    return files.build_download_response(get_attachment_or_404(get_request_user(request), pk))
