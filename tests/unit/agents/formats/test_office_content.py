"""Content of Word and PowerPoint files that the libraries alone would drop or misplace."""

import io
import zipfile

import pytest
from pptx import Presentation
from pptx.chart.data import XyChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.opc.package import Part
from pptx.opc.packuri import PackURI
from pptx.oxml import parse_xml

from agents.formats.file_types import OLE_SIGNATURE, identify_file
from agents.formats.office import extract_to_file
from runsite.lib.errors import InvalidRequestError
from tests.support.documents import create_paragraph, create_powerpoint_file, create_word_file

SCHEMAS = "http://schemas.openxmlformats.org"
EQUATION = (
    f'<oMath xmlns="{SCHEMAS}/officeDocument/2006/math"><r><t>y=</t></r><f><num><r><t>1</t></r></num>'
    "<den><sSup><e><r><t>x</t></r></e><sup><r><t>2</t></r></sup></sSup></den></f></oMath>"
)
DIAGRAM = "<dataModel><p><r><t>Plan</t></r></p><p/><p><r><t>Build</t></r></p></dataModel>"


def extract_text(content, directory, is_word=True):
    path = directory / "file"
    path.write_bytes(content)
    return extract_to_file(path, "file", is_word=is_word).read_text()


def create_cell(text, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{create_paragraph(text)}</w:tc>"


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ('<w:fldSimple w:instr="MERGEFIELD name"><w:r><w:t>Al</w:t></w:r></w:fldSimple>', "Al"),
        ("<w:r><w:ruby><w:rt><w:t>ひがし</w:t></w:rt><w:rubyBase><w:t>東</w:t></w:rubyBase></w:ruby></w:r>", "東"),
        ('<w:r><w:t>a</w:t><w:br w:type="page"/><w:t>b</w:t><w:cr/><w:t>c</w:t></w:r>', "a\nb\nc"),
        ("<w:r><w:rPr><w:strike/></w:rPr><w:t>Monday</w:t></w:r>", "~~Monday~~"),
        (f"<w:r><w:drawing><a><w:txbxContent>{create_paragraph('Box')}</w:txbxContent></a></w:drawing></w:r>", "Box"),
        (EQUATION, "y=(1)/(x^(2))"),
    ],
    ids=["field", "ruby", "breaks", "strikethrough", "text box", "equation"],
)
def test_word_paragraph_keeps_its_content(tmp_path, runs, expected):
    assert extract_text(create_word_file(f"<w:p>{runs}</w:p>"), tmp_path) == expected


def test_cells_keep_columns_beside_merged_and_skipped_cells(tmp_path):
    rows = [
        create_cell("North", '<w:vMerge w:val="restart"/>') + create_cell("a|b"),
        create_cell("", "<w:vMerge/>") + create_cell("2"),
        '<w:trPr><w:gridBefore w:val="1"/></w:trPr>' + create_cell("3"),
    ]
    table = "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in rows) + "</w:tbl>"
    assert extract_text(create_word_file(table), tmp_path).splitlines() == ["| North | a\\|b |", "| | 2 |", "| | 3 |"]


def test_list_numbering_continues_across_paragraphs_and_honors_restarts(tmp_path):
    levels = "".join(
        f'<w:lvl w:ilvl="{index}"><w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for index, (style, text) in enumerate([("upperRoman", "%1."), ("lowerLetter", "%1(%2)")])
    )
    numbering = (
        f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num><w:num w:numId="2"><w:abstractNumId w:val="0"/>'
        '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="9"/></w:lvlOverride></w:num>'
    )
    body = "".join(
        f'<w:p><w:pPr><w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{list_id}"/></w:numPr></w:pPr>'
        "<w:r><w:t>x</w:t></w:r></w:p>"
        for list_id, depth in [(1, 0), (1, 1), (0, 0), (1, 1), (1, 0), (1, 1), (2, 0), (2, 0)]
    )
    lines = extract_text(create_word_file(body, numbering=numbering), tmp_path).splitlines()
    assert lines == ["I. x", "  I(a) x", "x", "  I(b) x", "II. x", "  II(a) x", "IX. x", "X. x"]


def test_word_file_keeps_comments_headers_charts_and_diagrams(tmp_path):
    body = '<w:p><w:r><w:t>Due</w:t><w:commentReference w:id="0"/></w:r></w:p>'
    comments = f'<w:comment w:id="0">{create_paragraph("Too soon")}</w:comment>'
    content = io.BytesIO(create_word_file(body, comments=comments, header1=create_paragraph("Draft")))
    with zipfile.ZipFile(content, "a") as archive, zipfile.ZipFile(io.BytesIO(create_powerpoint_file())) as deck:
        archive.writestr("word/charts/chart1.xml", deck.read("ppt/charts/chart1.xml"))
        archive.writestr("word/diagrams/data1.xml", DIAGRAM)
    text = extract_text(content.getvalue(), tmp_path)
    for expected in ("Too soon", "[Page header: Draft]", "| Plums | 5.0 |", "[Diagram: Plan; Build]"):
        assert expected in text


def test_slide_keeps_links_equations_diagrams_and_x_values(tmp_path):
    deck = Presentation()
    data = XyChartData()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    slide.element.set("show", "0")
    run = slide.shapes.add_textbox(0, 0, 9, 9).text_frame.paragraphs[0].add_run()
    run.text = "Plan"
    run.hyperlink.address = "https://example.org/"
    shape = slide.shapes.add_textbox(0, 0, 9, 9).element
    shape.find(".//{*}p").append(parse_xml(f"<m>{EQUATION}</m>"))
    alternatives = parse_xml("<AlternateContent><Choice/><Fallback/></AlternateContent>")
    shape.addnext(alternatives)
    alternatives[0].extend([shape, parse_xml(f'<contentPart xmlns="{SCHEMAS}/presentationml/2006/main"/>')])
    diagram = Part(PackURI("/ppt/diagrams/data1.xml"), "application/xml", deck.part.package, DIAGRAM.encode())
    diagram_id = slide.part.relate_to(diagram, f"{SCHEMAS}/officeDocument/2006/relationships/diagramData")
    graphic = slide.shapes.add_table(1, 1, 0, 0, 9, 9).element.find(".//{*}graphicData")
    graphic.set("uri", f"{SCHEMAS}/drawingml/2006/diagram")
    graphic[:] = [parse_xml(f'<relIds xmlns:r="{SCHEMAS}/officeDocument/2006/relationships" r:dm="{diagram_id}"/>')]
    data.add_series("Yield").add_data_point(7, 8)
    slide.shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, 0, 0, 9, 9, data)
    deck.part._content_type = deck.part.content_type.replace("presentation.main", "slideshow.main")
    content = io.BytesIO()
    deck.save(content)
    assert extract_text(content.getvalue(), tmp_path, is_word=False).splitlines() == [
        "[Slide 1, hidden]",
        "Plan (https://example.org/)",
        "y=(1)/(x^(2))",
        "[Diagram: Plan; Build]",
        "[Chart]",
        "| x | 7 |",
        "| Yield | 8.0 |",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.docx", b"PK\3\4" + b"text " * 1000, "cut.docx is damaged or cut off"),
        ("pay.xlsx", OLE_SIGNATURE + bytes(2**17) + "EncryptedPackage".encode("utf-16-le"), "pay.xlsx is encrypted"),
    ],
    ids=["truncated", "encrypted"],
)
def test_unreadable_package_is_rejected_with_reason(name, content, message):
    with pytest.raises(InvalidRequestError, match=message):
        identify_file(name, io.BytesIO(content))
