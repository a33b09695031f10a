"""Page routes for wallets and usage."""

from django.urls import path

from runs.usage.views import dashboard, wallets

urlpatterns = [
    path("wallets/", wallets.list_wallets, name="wallets"),
    path("wallets/<int:pk>/", wallets.manage_wallet, name="wallet"),
    path("usage/", dashboard.show_usage, name="usage"),
    path("usage/csv/", dashboard.download_usage, name="usage-csv"),
    path("usage/runs/", dashboard.list_runs_by_cost, name="usage-runs"),
]
