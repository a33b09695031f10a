"""Page routes for runs, their controls and their interrupts."""

from django.urls import path

from runs.views import compare, control, inspector, interrupts, runs, tool_rules, viewer

urlpatterns = [
    path("runs/", runs.list_runs, name="runs"),
    path("runs/<ref:ref>/", viewer.show_default_tab, name="run"),
    path("runs/<ref:ref>/overview/", runs.show_overview, name="overview"),
    path("runs/<ref:ref>/timeline/", viewer.show_timeline_tab, name="timeline"),
    path("runs/<ref:ref>/logs/", viewer.show_logs_tab, name="logs"),
    path("runs/<ref:ref>/setup/", viewer.show_setup_tab, name="setup"),
    path("runs/<ref:ref>/cards/", runs.list_cards, name="cards"),
    path("runs/<ref:ref>/steps/", runs.list_steps, name="steps"),
    path("runs/<ref:ref>/delete/", runs.delete_run, name="delete-run"),
    path("runs/<ref:ref>/stop/", control.stop_run, name="stop"),
    path("runs/<ref:ref>/kill/", control.kill_run, name="kill"),
    path("runs/<ref:ref>/continue/", control.continue_run, name="continue"),
    path("runs/<ref:ref>/trust/", control.trust_and_continue, name="trust-and-continue"),
    path("runs/<ref:ref>/notes/", control.send_note, name="note"),
    path("artifacts/<int:pk>/", runs.download_artifact, name="artifact"),
    path("inspect/", inspector.inspect_run, name="inspect"),
    path("compare/", compare.compare_runs, name="compare"),
    path("inbox/", interrupts.show_inbox, name="inbox"),
    path("asks/<int:pk>/", interrupts.show_interrupt_form, name="interrupt"),
    path("asks/<int:pk>/decide/", interrupts.decide_approval, name="decide"),
    path("asks/<int:pk>/answer/", interrupts.answer_question, name="answer"),
    path("asks/<int:pk>/undo/", interrupts.undo_answer, name="undo"),
    path("asks/<int:pk>/heartbeat/", interrupts.record_heartbeat, name="heartbeat"),
    path("projects/<slug:name>/tools/", tool_rules.update_tool_rules, name="project-tools"),
]
