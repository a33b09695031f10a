"""Chat messages in the admin console."""

from django.contrib import admin

from chat.models import Message
from runs.admin.base import RecordAdmin
from runsite.lib.formatting import truncate_line


@admin.register(Message)
class MessageAdmin(RecordAdmin):
    list_display = ["text_excerpt", "role", "label", "owner", "run_link", "created_at"]
    list_filter = ["role", "conversation__agent__project", "created_at"]
    list_select_related = ["conversation__owner", "run"]
    search_fields = ["text", "label", "conversation__owner__username", "run__ref"]
    fields = ["conversation", "owner", "role", "label", "text", "run_link", "parent", "created_at"]

    @admin.display(description="Text")
    def text_excerpt(self, message: Message) -> str:
        return truncate_line(message.text, 90)

    def owner(self, message: Message) -> str:
        return message.conversation.owner.username
