"""Page routes for conversations, turns and the start dialog."""

from django.urls import path

from chat.views import conversation_settings, conversations, start_dialog, turns

urlpatterns = [
    path("", conversations.show_home, name="home"),
    path("chats/", conversations.list_conversations, name="chats"),
    path("chats/new/", turns.send_message, name="start"),
    path("chats/<uuid:pk>/", conversations.show_conversation, name="conversation"),
    path("chats/<uuid:pk>/send/", turns.send_message, name="send"),
    path("chats/<uuid:pk>/settings/", conversation_settings.edit_settings, name="chat-settings"),
    path("chats/<uuid:pk>/delete/", conversation_settings.delete_conversation, name="delete-chat"),
    path("chats/<uuid:pk>/branch/", conversation_settings.switch_branch, name="switch-branch"),
    path("chats/<uuid:pk>/state/", conversation_settings.edit_state, name="state"),
    path("runs/<ref:ref>/follow-up/", conversations.create_follow_up, name="follow-up"),
    path("runs/<ref:ref>/ask-why/", conversations.open_ask_why, name="ask-why"),
    path("runs/<ref:ref>/redo/", turns.redo_turn, name="redo"),
    path("runs/<ref:ref>/fork/", turns.fork_run, name="fork"),
    path("runs/<ref:ref>/launch/", start_dialog.show_launch, name="launch"),
    path("attachments/<int:pk>/", conversations.download_attachment, name="attachment"),
    path("agents/<slug:project>/<slug:name>/run/", start_dialog.start_agent, name="start-dialog"),
]
