"""Page routes for notifications and webhooks."""

from django.urls import path

from runs.notifications import views

urlpatterns = [
    path("notices/", views.manage_notifications, name="notifications"),
    path("notices/webhooks/", views.update_webhooks, name="webhook"),
]
