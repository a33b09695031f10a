"""Formulas, right-to-left text and a run's own images, as the browser lays them out under the CSP."""

from playwright.sync_api import expect

from tests.support.mocks.http_server import Reply, call_tool

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40"><rect width="90" height="40" fill="teal"/></svg>'
ANSWER = r"""It costs $5, or $10 when $x^2 < \frac{a}{b}$.

$$2*x*y + \{1\}$$

$$\begin{aligned} f(x) &= \sum_{i=1}^n \left( \frac{x_i}{2} \right)^2 \\ g &= \boxed{\sqrt{\mathbf{ab}}} \end{aligned}$$

مرحبا بالعالم، هذا `code()` نص.

- واحد
- اثنان

| Name | Notes |
|---|---|
| **注意：**这里 | one<br>two |

![The chart](chart.svg) ![Another site](https://example.com/chart.svg)
"""


def test_answer_renders_formulas_rtl_text_and_artifact_image(tenant, open_page):
    run = tenant.run_agent(call_tool("artifact_write", name="chart.svg", content=SVG), Reply(ANSWER))
    page = open_page(tenant.owner.create_login_url(), f"/chats/{run.conversation}/")
    answer = page.locator(".answer .prose")
    expect(answer).to_contain_text("It costs $5, or $10 when")
    numerator, denominator = (part.bounding_box() for part in answer.locator("mfrac").first.locator("mi").all())
    assert numerator["y"] < denominator["y"]
    expect(answer.locator("ul")).to_have_css("direction", "rtl")
    expect(answer.locator("code")).to_have_css("direction", "ltr")
    expect(answer.locator("img")).to_have_js_property("naturalWidth", 90)
