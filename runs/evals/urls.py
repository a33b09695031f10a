"""Page routes for eval cases and evaluations."""

from django.urls import path

from runs.evals import views

urlpatterns = [
    path("agents/<slug:project>/<slug:name>/evals/", views.show_evals, name="evals"),
    path("agents/<slug:project>/<slug:name>/evals/cases/", views.manage_cases, name="cases"),
    path("agents/<slug:project>/<slug:name>/evals/start/", views.start_evaluation, name="evaluate"),
    path("runs/<ref:ref>/case/", views.save_case, name="save-case"),
    path("evaluations/<int:pk>/", views.show_evaluation, name="evaluation"),
]
