"""Page routes for studies."""

from django.urls import path

from runs.studies import views

urlpatterns = [
    path("runs/<ref:ref>/hypotheses/", views.show_hypotheses_tab, name="hypotheses"),
    path("runs/<ref:ref>/data/", views.show_data_tab, name="data"),
    path("runs/<ref:ref>/deliverable/", views.show_deliverable_tab, name="deliverable"),
    path("runs/<ref:ref>/re-execute/", views.start_re_execution, name="re-execute"),
    path("runs/<ref:ref>/tables/", views.download_tables, name="tables"),
]
