"""Every page has no serious axe violation and fits a mobile viewport."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from runs.models import Step
from tests.support.scenarios.route_fixtures import create_route_fixtures

ANONYMOUS_PATHS = (
    "/login/ {invitation} /login/used/ /accounts/signup/ /accounts/password/reset/ /accounts/password/reset/done/"
)
AUTHENTICATED_PATHS = """
    / /runs/ /chats/ /chats/{chat}/ /inbox/ /status/ /memories/ /tokens/ /notices/ /search/?q=done&status=completed
    /runs/{run}/?card=1 /runs/{parked}/ /runs/{flow}/?tab=timeline /runs/{run}/?tab=events /runs/{run}/?tab=cost
    /runs/{run}/steps/ /runs/{flow}/report/ /runs/{parked}/timeline/ /runs/{study}/?delegation={delegation}
    /runs/{study}/hypotheses/?hypothesis=1 /runs/{study}/data/?row=1 /runs/{study}/data/?part=funnel
    /runs/{study}/data/?part=store /runs/{study}/deliverable/ /runs/{study}/logs/?log=tools /runs/{study}/setup/
    /compare/?a={run} /compare/?a={run}&b={flow} /agents/ /agents/new/ {editor} {editor}setup/ {editor}evals/
    /evaluations/{evaluation}/ /models/ /models/new/ /models/mcp/ /models/search/ /projects/ /audit/
    /projects/{project}/
    /wallets/ /wallets/{wallet}/ /usage/ /usage/?by=model /usage/runs/ /docs/ /docs/?q=stop /docs/?page=studies.md
    /api/v1/docs/ /accounts/ /accounts/password/set/ /accounts/email/ /accounts/2fa/ /accounts/2fa/totp/activate/
    /accounts/3rdparty/ /runs/none/20270101-0000-0000/
    /admin/ /admin/runs/run/ /admin/runs/step/?run__id__exact={run_id} /admin/runs/step/{step}/change/
    /admin/accounts/user/ /admin/accounts/project/add/
"""
DISPLAYS = ((1280, "light"), (375, "dark"))
HAS_HORIZONTAL_OVERFLOW = """() => [document.documentElement, document.querySelector("#scroller:not(:has(.lanes))")]
    .some((element) => element && element.scrollWidth > element.clientWidth + 1)"""
# It returns only the findings, because Playwright is slow to transfer axe's whole report. A rule's own impact overrides
# that of its checks, so a minor or moderate rule cannot produce a serious finding.
FIND_SERIOUS_VIOLATIONS = """async () => {
    const minorRules = axe._audit.rules.filter((rule) => ["minor", "moderate"].includes(rule.impact));
    const rules = Object.fromEntries(minorRules.map((rule) => [rule.id, {enabled: false}]));
    const {violations} = await axe.run({preload: false, resultTypes: ["violations"], rules});
    return violations
        .filter((violation) => ["serious", "critical"].includes(violation.impact))
        .map((violation) => `${violation.id} at ${violation.nodes.slice(0, 3).map((node) => node.target[0])}`);
}"""


def test_axe_reports_serious_violations(browser):
    with browser.new_page() as page:
        page.set_content('<html lang="en"><title>A</title><button></button><p style="color: #eee">Pale text</p>')
        page.evaluate(Axe().axe_script)
        assert page.evaluate(FIND_SERIOUS_VIOLATIONS) == ["button-name at button", "color-contrast at p"]


def find_problems(page, has_inspector):
    if has_inspector:
        page.locator("#inspector .bar").wait_for()
    page.wait_for_function("() => !document.querySelector('.interrupt:empty')")
    if page.locator("#swagger-ui").count():
        page.locator(".opblock").first.wait_for()
    page.wait_for_function("() => !document.getAnimations().length")  # The admin's links fade to the other scheme.
    problems = page.evaluate(FIND_SERIOUS_VIOLATIONS)
    if page.evaluate(HAS_HORIZONTAL_OVERFLOW):
        problems.append("horizontal overflow")
    return problems


@pytest.mark.slow
def test_every_page_passes_axe_without_horizontal_overflow(tenant, open_page):
    fixtures = create_route_fixtures(tenant)
    axe = Axe()
    violations = []
    run_id = fixtures.ids[fixtures.run]
    path_values = {**vars(fixtures), "run_id": run_id, "step": Step.objects.filter(run=run_id).first().pk}
    tenant.owner.user.is_superuser = True
    tenant.owner.user.save()
    for login_url, paths in (
        (f"{tenant.url}/login/", ANONYMOUS_PATHS),
        (tenant.owner.create_login_url(), AUTHENTICATED_PATHS),
    ):
        page = open_page(login_url)
        page.add_init_script(axe.axe_script)
        for path in paths.format(**path_values).split():
            assert page.goto(path).status < 500
            has_inspector = any(f"{key}=" in path for key in ("card", "tab", "delegation", "hypothesis", "row"))
            for width, scheme in DISPLAYS:
                page.set_viewport_size({"width": width, "height": 760})
                page.emulate_media(color_scheme=scheme)
                violations += [
                    f"{path} ({width}, {scheme}): {problem}" for problem in find_problems(page, has_inspector)
                ]
    assert violations == [], "\n".join(violations)
