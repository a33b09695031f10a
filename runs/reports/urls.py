"""Page routes for reports, exports and the status of agents."""

from django.urls import path

from runs.reports import views

urlpatterns = [
    path("runs/<ref:ref>/report/", views.show_report, name="report"),
    path("runs/<ref:ref>/export/", views.download_export, name="export"),
    path("status/", views.list_statuses, name="status"),
]
