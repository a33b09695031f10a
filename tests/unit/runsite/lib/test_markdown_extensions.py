"""Formulas, writing systems, table cells, links to files, and incremental rendering."""

import re
from html import unescape
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runsite.lib import markdown
from runsite.lib.markdown.renderer import render_html
from runsite.lib.markdown.streaming import MAX_UNSETTLED_LENGTH, render_increment

FILES = (
    markdown.FileLink("my chart.png", "/artifacts/1/", is_image=True),
    markdown.FileLink("out.csv", "/artifacts/2/", is_image=False),
)


def strip_tags(html):
    return unescape(re.sub("<[^>]*>", "", html)).strip()


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        (r"$$2*x*y + \{1\}$$", "2*x*y+{1}"),
        ("$a_1 * b_1 * c$", "a1*b1*c"),
        ("$2x$", "2x"),
        ("$n$th", "nth"),
        ("CO$_2$", "CO2"),
        ("$ x^2 $", "x2"),
        ("$$50% + 1$$", "50%+1"),
        (r"\(a<b\)", "a<b"),
        ("So\n\\[\na\n- b\n=\nc\n\\]", "So\na−b=c"),
        ("> $$\n> a + b\n> $$", "a+b"),
        ("- $$\n  a\n  + b\n  $$", "a+b"),
        (r"$$\begin{aligned} a &= b \\ c &= d \end{aligned}$$", "a=bc=d"),
        (r"$$a \\ b$$", "ab"),
        ("```math\nx^2\n```", "x2"),
        ("$5 and $x$", "$5 and x"),
        ("面积是$x^2$。", "面积是x2。"),
        (r"$\text{<b>}$", "<b>"),
    ],
)
def test_formula_is_typeset_and_keeps_its_characters(source, expected_text):
    html = render_html(source)
    assert html.count("<math") == 1
    assert strip_tags(html) == expected_text


@pytest.mark.parametrize(
    "source",
    [
        "It costs $5, or $10 with tax.",
        "$5-$10, $5/$6 and $1,000–$2,000",
        "5$ or 10$",
        "US$5 or A$ 7",
        "Price ($) and cost ($)",
        "$HOME/$USER and $PATH:$HOME and $A$B_C",
        "Rated $$ or $$$, not $$$$",
        "$5 for x^2 and $10",
        "价格是$5，另一个是$10。",
        'Type "$" or "$".',
        "$ 5 and $ 6",
        "$.50 or $.75",
    ],
)
def test_prices_and_variables_stay_text(source):
    assert strip_tags(render_html(source)) == source


def test_code_escaped_brackets_and_bold_prices_are_not_formulas():
    html = render_html(r"**$5** `$x$` $5 `echo $` \[1\] \$a\$")
    assert html.strip() == "<p><strong>$5</strong> <code>$x$</code> $5 <code>echo $</code> [1] $a$</p>"


def test_invalid_formula_shows_its_source():
    assert render_html(r"$$\left( x^$$") == r"<code>\left( x^</code>"


@pytest.mark.parametrize(
    ("source", "expected_html"),
    [
        ("**注意：**这很重要", "<strong>注意：</strong>这很重要"),
        ("これは**「重要」**です", "これは<strong>「重要」</strong>です"),
        ("増加率は**50%**です", "増加率は<strong>50%</strong>です"),
        ("**스크립트(script)**는", "<strong>스크립트(script)</strong>는"),
        ("是*“好”*的~~（旧）~~值", "是<em>“好”</em>的<s>（旧）</s>值"),
        ("a**(b)**c, 变量_名_称, 三 * 四 * 五", "a**(b)**c, 变量_名_称, 三 * 四 * 五"),
    ],
)
def test_emphasis_needs_no_spaces_in_cjk_text(source, expected_html):
    assert render_html(source) == f"<p>{expected_html}</p>\n"


@pytest.mark.parametrize(
    ("source", "expected_tags"),
    [
        ("# שלום\n\nHello", ['<h1 dir="rtl">', "<p>"]),
        ("Python هي لغة برمجة", ['<p dir="rtl">']),
        ("The word שלום means peace", ["<p>"]),
        ("- واحد\n- اثنان", ['<ul dir="rtl">']),
        ("> אחת שתיים\n>\n> One", ['<blockquote dir="rtl">', '<p dir="rtl">', '<p dir="ltr">']),
        ("| שם |\n|-|\n| 1 |", ['<table tabindex="0" dir="rtl">']),
    ],
)
def test_block_direction_follows_its_text(source, expected_tags):
    assert re.findall("<(?:h1|p|ul|blockquote|table)[^>]*>", render_html(source)) == expected_tags


def test_br_tag_is_allowed_only_in_table_cell():
    html = render_html("| a<br>b<BR />c | `<br>` \\<br> <br onclick=x> |\n|-|-|\n\nd<br>e")
    assert "<th>a<br>\nb<br>\nc</th>" in html
    assert html.count("<br>") == 2


@pytest.mark.parametrize("target", ["my%20chart.png", "<./my chart.png>", "sandbox:/mnt/data/my%20chart.png"])
def test_image_can_reference_run_file(target):
    html = markdown.render_markdown(f"![A chart]({target})", FILES)
    assert html == '<p><img src="/artifacts/1/" alt="A chart"></p>\n'


@pytest.mark.parametrize("target", ["other.png", "https://example.com/my%20chart.png", "//a/out.csv", "/artifacts/3/"])
def test_other_images_stay_text(target):
    assert markdown.render_markdown(f"![a]({target})", FILES) == f"<p>![a]({target})</p>\n"


def test_link_can_reference_run_file():
    assert markdown.render_markdown("[a](out.csv) ![b](out.csv)", FILES).count('href="/artifacts/2/"') == 2


LATEX_FRAGMENTS = [
    *r"\text{ \href{javascript:a}{ \style{color:red}{ \class{sheet}{".split(),
    *r"\color{white} \hspace{-90em} \unicode{x3c}".split(),
    *("}", "<img src=a>", "</math>", "&#x3c;", '"', "x", "^", r"\\", "&", r"\begin{matrix}", r"\end{matrix}"),
]


@given(st.lists(st.sampled_from(LATEX_FRAGMENTS), min_size=1, max_size=8).map("".join))
def test_formula_cannot_inject_link_style_class_or_html(latex):
    class TagChecker(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag == "code" or tag.startswith("m")
            assert not {"href", "style", "class", "src", "mathcolor"} & dict(attributes).keys()
            assert not dict(attributes).get("width", "").startswith("-")

    TagChecker().feed(render_html(f"```math\n{latex}\n```"))


LONG_BLOCKS = {
    "table": "Intro\n\n| n | word |\n|--:|---|\n" + "".join(f"| {n} | 行{n} |\n" for n in range(900)) + "\nEnd",
    "code": "```\n" + "".join(f"# line {n}\n\n" for n in range(1200)) + "```\nEnd",
    "list": "".join(f"{n}. item\n   - nested\n" for n in range(1, 600)),
    "paragraph": "word " * 3000,
    "one word": "字" * 15_000,
}


@pytest.mark.parametrize("chunk_length", [997, 100_000])
@pytest.mark.parametrize("text", LONG_BLOCKS.values(), ids=LONG_BLOCKS)
def test_long_block_streams_in_bounded_increments_that_equal_full_render(text, chunk_length):
    offset = 0
    block_prefix = ""
    html = ""
    for end in [*range(chunk_length, len(text), chunk_length), len(text)]:
        increment = render_increment(block_prefix, text[offset:end])
        offset = offset + increment.settled_length
        block_prefix = increment.block_prefix
        html += increment.settled_html
        assert end - offset <= MAX_UNSETTLED_LENGTH
    html += increment.unsettled_html
    expected_html = render_html(text)
    assert re.sub(r"\s|Copy", "", strip_tags(html)) == re.sub(r"\s|Copy", "", strip_tags(expected_html))
    for tag in ("<th>", '<td class="right">', "<li>", "<h1>"):
        assert html.count(tag) == expected_html.count(tag)


def test_pipe_in_formula_does_not_split_table_cell():
    rendered = render_html("| Event | Cost |\n|---|---|\n| $P(A|B)$ | last |\n| $5 | $6 |")
    assert 'alttext="P(A|B)"' in rendered
    assert ">last<" in rendered
    assert ">$6<" in rendered
