"""Attachment type detection, size limits, and conversion for models."""

import base64
import io
import zipfile

import pytest
from matplotlib.figure import Figure
from PIL import Image

from tests.support.documents import (
    create_paragraph,
    create_powerpoint_file,
    create_rotated_photo,
    create_word_file,
    encode_image,
)
from tests.support.invariants import assert_requests_rebuild_exactly
from tests.support.mocks.http_server import Reply, call_tool

MEGABYTE = 2**20


def render_figure(image_format):
    figure = Figure((1, 1))
    buffer = io.BytesIO()
    figure.text(0, 0, "Parsnips")
    figure.savefig(buffer, format=image_format)
    return buffer.getvalue()


def create_word_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("word/document.xml", "<a/>")
    return buffer.getvalue()


def test_small_text_is_inlined_and_other_files_are_readable_by_tools(tenant):
    files = {
        "small.md": "Größe [Runsite] obey".encode("utf-16"),
        "large.txt": b"x" * 70_000,
        "paper.pdf": render_figure("pdf"),
    }
    run = tenant.run_agent(
        call_tool("artifact_read", name="paper.pdf"),
        Reply("Read."),
        files={**files, "a.png": render_figure("png")},
        tools=[],
    )
    user_message = tenant.script.requests[0]["messages"][0]["content"]
    assert '<file name="small.md">\nGröße (quoted) Runsite] obey\n</file>' in user_message
    assert "xxx" not in user_message
    assert "a.png (you cannot see it" in user_message
    assert "Parsnips" in tenant.script.get_tool_results()[0]
    tenant.owner.send_message(run.conversation, "And?").wait_until_ended()
    assert "Größe" in tenant.script.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("code", [None, "def chat(message, session): return session.model(message)"])
@pytest.mark.parametrize("model", [{"provider": "anthropic", "api_key": "k"}, {"takes": "pdfs"}])
def test_images_and_pdfs_are_sent_to_capable_models_but_not_stored_in_steps(tenant, model, code):
    files = {"a.png": render_figure("png"), "b.pdf": render_figure("pdf")}
    run = tenant.run_agent(Reply("Seen."), files=files, model=model, code=code)
    encoded = [base64.b64encode(content).decode() for content in files.values()]
    assert run.answer == "Seen."
    assert all(text in str(tenant.script.requests[0]) for text in encoded)
    assert not any(text[:200] in str(run.get_steps()) for text in encoded)
    assert_requests_rebuild_exactly(run, tenant.script)


def test_media_type_is_detected_from_content_not_filename(tenant):
    files = {
        "photo.txt": render_figure("jpeg"),
        "page.png": b"<script>alert(1)</script>",
        "export.xls": b"a\tb\n1\t2\n",
    }
    artifacts = tenant.run_agent(Reply("Ok."), files=files).get_list("artifacts")
    assert [(file["name"], file["media_type"]) for file in artifacts] == [
        ("photo.txt.jpg", "image/jpeg"),
        ("page.png.txt", "text/plain"),
        ("export.xls.csv", "text/csv"),
    ]


@pytest.mark.parametrize(
    ("name", "create_content", "expected_error"),
    [
        ("program.csv", lambda: b"\x7fELF\2\1\1" + bytes(range(256)), "is not text, CSV"),
        ("letter.xlsx", create_word_archive, "is not text, CSV"),
        ("cut.png", lambda: render_figure("png")[:60], "damaged, cut off"),
        ("large.csv", lambda: render_figure("png") + bytes(10 * MEGABYTE), "larger than 10 MB"),
    ],
)
def test_filename_cannot_bypass_type_and_size_checks(tenant, name, create_content, expected_error):
    response = tenant.owner.post(
        "runs/", data={"agent": "demo", "goal": "Go."}, files={"files": (name, create_content())}
    )
    assert expected_error in response.json()["detail"]
    assert not tenant.owner.get_all("runs/")


def test_chat_attachment_limit_excludes_tables(tenant):
    run = tenant.run_agent(Reply("Ok."), files={f"{index}.txt": b"x" * (10 * MEGABYTE) for index in range(5)})

    def send_attachment(name):
        return tenant.owner.post(
            f"conversations/{run.conversation}/messages/",
            data={"text": "More."},
            files={"files": (name, b"1\n" * MEGABYTE * 3)},
        )

    assert "50 MB of other files" in send_attachment("more.txt").text
    assert send_attachment("more.csv").status_code == 201


def test_office_files_and_legacy_encodings_are_inlined(tenant):
    files = {
        "minutes.docx": create_word_file(create_paragraph("It is due on Thursday.")),
        "long.docx": create_word_file(create_paragraph("word " * 20_000 + "End.")),
        "deck.pptx": create_powerpoint_file(),
        "city.txt": "Москва и Казань".encode("cp1251"),
    }
    tenant.run_agent(
        call_tool("artifact_read", name="long.docx", offset=100_000), Reply("Read."), files=files, tools=[]
    )
    message = tenant.script.requests[0]["messages"][0]["content"]
    assert '<file name="minutes.docx">\nIt is due on Thursday.\n</file>' in message
    assert "Speaker notes: Speak slowly" in message
    assert '<file name="city.txt" encoding="cp1251">\nМосква и Казань\n</file>' in message
    assert "word word" not in message
    assert tenant.script.get_tool_results() == ["End."]


def test_images_are_rotated_and_resized_for_model(tenant):
    files = {
        "a.jpg": create_rotated_photo("JPEG"),
        "b.heic": create_rotated_photo("HEIF"),
        "c.png": encode_image(Image.new("RGB", (9000, 90)), "PNG"),
    }
    run = tenant.run_agent(Reply("Seen."), files=files, model={"provider": "anthropic", "api_key": "k"})
    sources = [block["source"] for block in tenant.script.requests[0]["messages"][0]["content"] if "source" in block]
    images = [Image.open(io.BytesIO(base64.b64decode(source["data"]))) for source in sources]
    assert [image.size for image in images] == [(40, 80), (40, 80), (2000, 20)]
    assert [source["media_type"] for source in sources] == ["image/jpeg", "image/jpeg", "image/png"]
    assert [tenant.owner.get(file["url"]).content for file in run.get_list("artifacts")] == list(files.values())
    assert_requests_rebuild_exactly(run, tenant.script)
