"""Interrupts and notes in the admin console."""

from django.contrib import admin

from runs.admin.base import RecordAdmin, render_admin_link
from runs.models import Interrupt, Note
from runs.templatetags.runs import render_json
from runsite.lib.formatting import truncate_line


@admin.register(Interrupt)
class InterruptAdmin(RecordAdmin):
    list_display = ["subject", "kind", "status", "cause", "user", "run_link", "created_at", "settled_at"]
    list_filter = ["kind", "status", "cause", "created_at"]
    list_select_related = ["run", "user"]
    search_fields = ["text", "tool", "reply", "user__username", "run__ref"]
    fields = [
        "run_link",
        "stage",
        "step_link",
        "kind",
        "tool",
        "text",
        "proposed_arguments_json",
        "created_at",
        "expires_at",
        "status",
        "cause",
        "user",
        "reply",
        "edited_arguments_json",
        "settled_at",
    ]

    @admin.display(description="About")
    def subject(self, interrupt: Interrupt) -> str:
        return truncate_line(interrupt.text, 80) if interrupt.kind == Interrupt.Kind.QUESTION else interrupt.tool

    @admin.display(description="Step")
    def step_link(self, interrupt: Interrupt) -> str | None:
        return render_admin_link(interrupt.run.steps.filter(number=interrupt.step).first())

    @admin.display(description="Asked with")
    def proposed_arguments_json(self, interrupt: Interrupt) -> str | None:
        return None if interrupt.arguments is None else render_json(interrupt.arguments)

    @admin.display(description="Edited to")
    def edited_arguments_json(self, interrupt: Interrupt) -> str | None:
        return None if interrupt.edited_arguments is None else render_json(interrupt.edited_arguments)


@admin.register(Note)
class NoteAdmin(RecordAdmin):
    list_display = ["text_excerpt", "author", "stage", "status", "run_link", "created_at"]
    list_filter = ["status", "created_at"]
    list_select_related = ["run", "user", "sender", "stage"]
    search_fields = ["text", "user__username", "run__ref"]
    fields = ["run_link", "author", "stage", "text", "status", "read_by_step", "created_at"]

    @admin.display(description="Text")
    def text_excerpt(self, note: Note) -> str:
        return truncate_line(note.text, 90)
