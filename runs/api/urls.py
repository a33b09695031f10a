"""The REST routes of the runs app. `runs/` itself is in `chat.api.urls`, and each feature package has its own."""

from django.urls import path

from runs.api.control import RunControlViewSet
from runs.api.events import EventViewSet
from runs.api.interrupts import InterruptViewSet
from runs.api.runs import RunViewSet

urlpatterns = [
    path("runs/<run:pk>/", RunViewSet.as_view({"get": "get_run", "delete": "delete_run"})),
    path("runs/<run:pk>/overview/", RunViewSet.as_view({"get": "get_overview"})),
    path("runs/<run:pk>/stages/", RunViewSet.as_view({"get": "list_stages"})),
    path("runs/<run:pk>/states/", RunViewSet.as_view({"get": "list_states"})),
    path("runs/<run:pk>/attempts/", RunViewSet.as_view({"get": "list_attempts"})),
    path("runs/<run:pk>/steps/", RunViewSet.as_view({"get": "list_steps"})),
    path("runs/<run:pk>/artifacts/", RunViewSet.as_view({"get": "list_artifacts"})),
    path("artifacts/<int:pk>/", RunViewSet.as_view({"get": "download_artifact"}), name="api-artifact"),
    path("runs/<run:pk>/events/", EventViewSet.as_view({"get": "list_events"})),
    path("runs/<run:pk>/events/<int:seq>/", EventViewSet.as_view({"get": "get_event"})),
    path("runs/<run:pk>/stop/", RunControlViewSet.as_view({"post": "stop_run"})),
    path("runs/<run:pk>/kill/", RunControlViewSet.as_view({"post": "kill_run"})),
    path("runs/<run:pk>/continue/", RunControlViewSet.as_view({"post": "continue_run"})),
    path("runs/<run:pk>/notes/", RunControlViewSet.as_view({"get": "list_notes", "post": "send_note"})),
    path("runs/<run:pk>/approvals/", InterruptViewSet.as_view({"get": "list_approvals"})),
    path("runs/<run:pk>/questions/", InterruptViewSet.as_view({"get": "list_questions"})),
    path("runs/<run:pk>/emit/", InterruptViewSet.as_view({"post": "emit_event"})),
    path("approvals/<int:pk>/", InterruptViewSet.as_view({"post": "decide_approval"})),
    path("questions/<int:pk>/", InterruptViewSet.as_view({"post": "answer_question"})),
    path("inbox/", InterruptViewSet.as_view({"get": "list_inbox"})),
    path("inbox/<int:pk>/heartbeat/", InterruptViewSet.as_view({"post": "send_heartbeat"})),
]
