"""The REST routes of the chat app."""

from django.urls import path

from chat.api.conversations import ConversationViewSet
from chat.api.turns import RunCollectionViewSet, TurnViewSet

urlpatterns = [
    path("runs/", RunCollectionViewSet.as_view({"get": "list_runs", "post": "start_run"})),
    path("runs/<run:pk>/follow-up/", TurnViewSet.as_view({"post": "create_follow_up"})),
    path("runs/<run:pk>/ask-why/", TurnViewSet.as_view({"post": "ask_why"})),
    path("runs/<run:pk>/redo/", TurnViewSet.as_view({"post": "redo_turn"})),
    path("runs/<run:pk>/fork/", TurnViewSet.as_view({"post": "fork_run"})),
    path(
        "conversations/<uuid:pk>/",
        ConversationViewSet.as_view(
            {"get": "get_conversation", "patch": "change_conversation", "delete": "delete_conversation"}
        ),
    ),
    path(
        "conversations/<uuid:pk>/messages/",
        ConversationViewSet.as_view({"get": "list_messages", "post": "send_message"}),
    ),
    path("conversations/<uuid:pk>/state/", ConversationViewSet.as_view({"get": "get_state", "post": "set_state"})),
    path("attachments/<int:pk>/", ConversationViewSet.as_view({"get": "download_attachment"}), name="api-attachment"),
]
