"""The page that lists what agents have stored about the user."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from agents.forms import DeleteMemoryForm
from runsite.accounts.permissions import get_request_user


def manage_memories(request: HttpRequest) -> HttpResponse:
    """List the user's memories. POST deletes one."""
    memories = get_request_user(request).memories.select_related("agent").order_by("agent__name", "key")
    if request.method == "POST":
        get_object_or_404(memories, pk=DeleteMemoryForm.parse(request.POST)["memory_id"]).delete()
        return redirect("memories")
    return render(request, "agents/memories.html", {"memories": memories})
