"""Page routes for workflows."""

from django.urls import path

from runs.workflows import views

urlpatterns = [
    path("runs/<ref:ref>/nodes/<int:pk>/", views.show_node, name="node"),
    path("asks/<int:pk>/emit/", views.emit_event, name="emit"),
]
