"""Model and tool output is escaped wherever a page displays it."""

from tests.support.mocks.http_server import Reply, call_tool

INJECTION_TEXT = (
    "<script>alert(1)</script><img src=x onerror=alert(1)> \x1b[31mred ![pixel](http://example.invalid/p.png)"
)


def test_html_control_characters_and_remote_images_are_displayed_as_text(tenant, mock_server, open_page):
    pixel_url = mock_server.add_page(b"", Content_Type="image/png")
    text = f"{INJECTION_TEXT} ![remote]({pixel_url}) [link](javascript:alert(1))"
    run = tenant.run_agent(call_tool("echo", text, text=text), Reply(text), goal=text)
    for path in (f"/runs/{run.ref}/", f"/chats/{run.conversation}/"):
        page = open_page(tenant.owner.create_login_url(), path)
        page.click(".card summary")
        for selector in (".user-message", ".card .plan", ".prose:not(.stream)"):
            displayed_text = page.inner_text(selector)
            assert "<script>alert(1)</script>" in displayed_text
            assert "␛[31mred" in displayed_text
            assert f"![remote]({pixel_url})" in displayed_text
        assert page.locator("#scroller :is(img, script, a[href^=javascript])").count() == 0
    assert mock_server.request_counts[pixel_url.removeprefix(mock_server.url)] == 0
