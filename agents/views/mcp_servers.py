"""The page on which a server admin adds and removes MCP servers."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django_htmx.http import HttpResponseClientRefresh

from agents.forms import McpServerForm
from agents.models import McpServer
from agents.tools.mcp import client
from runsite.accounts.permissions import get_request_user, restrict_to_server_admins
from runsite.lib.formatting import format_count


@restrict_to_server_admins
def manage_mcp_servers(request: HttpRequest) -> HttpResponse:
    """List the servers. POST saves one, or deletes the one that `remove` names."""
    if request.method != "POST":
        return render(request, "agents/mcp_servers.html", {"servers": McpServer.objects.order_by("name")})
    user = get_request_user(request)
    data = McpServerForm.parse(request.POST)
    if data["remove"] is not None:
        client.delete_server(get_object_or_404(McpServer, name=data["remove"]), user=user)
        return HttpResponseClientRefresh()
    server = McpServer.objects.filter(name=data["name"]).first() or McpServer(name=data["name"])
    is_url = data["target"].startswith(("http://", "https://"))
    server.url = data["target"] if is_url else ""
    server.command = "" if is_url else data["target"]
    server.confirm = data["confirm"]
    client.save_server(server, data["secrets"], user=user)
    messages.success(request, f"{server} has {format_count(len(server.tools), 'tool')}.")
    return HttpResponseClientRefresh()
