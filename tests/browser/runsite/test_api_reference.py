"""The OpenAPI schema and its reference page."""

from django.core.management import call_command
from drf_spectacular.management.commands import spectacular
from playwright.sync_api import expect


def test_schema_is_valid_and_reference_page_loads_no_external_resources(tenant, open_page, tmp_path):
    call_command(spectacular.Command(), "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")
    page = open_page(tenant.owner.create_login_url(), "/api/v1/docs/")
    operation = page.locator("#operations-runs-start_run")
    operation.locator(".opblock-summary-control").click()
    expect(operation).to_contain_text("Idempotency-Key")
    limits = operation.locator(".property-row", has=page.get_by_text("Limits", exact=True))
    expect(limits).to_contain_text("usd")
