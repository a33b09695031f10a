"""Searching the manual from the CLI and the docs page."""

import re

import pytest


@pytest.mark.parametrize(
    ("question", "expected_section"),
    [
        ("How do I add an OpenAI model?", "Adding a model"),
        ("when does a row count towards the objective", "The store"),
        ('submit to a "cluster" (queue OR launcher)*', "Queues and launchers"),
    ],
)
def test_manual_search_returns_same_section_in_cli_and_page(tenant, shell, question, expected_section):
    assert expected_section in shell("docs", question).stdout_text.partition("\n")[0]
    page = tenant.owner.create_page_client().get("/docs/", params={"q": question}).text
    assert expected_section in re.search("<summary>(.*)", page)[1]


def test_manual_prints_source_and_reports_no_match(shell):
    output = shell("docs", "acceptance gate", "--source").stdout_text
    assert re.search(r"Source: docs/studies.md, line \d+\n\n# Studies", output)
    assert all("Nothing in the manual" in shell("docs", query, code=1).stderr_text for query in ("zyzzyva", "?!"))
