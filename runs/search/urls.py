"""The route of the search page."""

from django.urls import path

from runs.search import views

urlpatterns = [path("search/", views.search_runs, name="search")]
