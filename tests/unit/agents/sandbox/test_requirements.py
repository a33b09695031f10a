"""Normalizing an agent's requirements."""

from agents.sandbox import requirements


def test_lock_header_ignores_formatting_comments_and_hashes():
    formatted = "\ufeff# Mine\r\n\r\nsix==1.16.0 \\\r\n    --hash=sha256:abc  # pinned\r\n"
    expected_header = requirements.build_lock_header({"requirements.txt": "six==1.16.0"})
    assert requirements.build_lock_header({"requirements.txt": formatted}) == expected_header
