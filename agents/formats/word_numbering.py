"""Computing the labels of a Word file's numbered paragraphs, such as `4.2` or `(b)`, which it does not store."""

import re
from xml.etree.ElementTree import Element

LEVEL_COUNT = 9
MAX_STYLE_DEPTH = 10
ROMAN_DIGITS = (
    ("", "m", "mm", "mmm"),
    *(
        tuple(digit.translate(str.maketrans("ivx", letters)) for digit in ",i,ii,iii,iv,v,vi,vii,viii,ix".split(","))
        for letters in ("cdm", "xlc", "ivx")
    ),
)


def get_attribute(element: Element | None, name: str = "val") -> str | None:
    """Look it up by local name, since strict and transitional files use different namespaces."""
    attributes = () if element is None else element.items()
    return next((value for key, value in attributes if key.endswith(f"}}{name}")), None)


class ListCounter:
    """Call `count_paragraph` for each paragraph, in document order."""

    def __init__(self, numbering: Element, styles: Element) -> None:
        self._styles = {get_attribute(style, "styleId"): style for style in styles.findall("{*}style")}
        self._lists = {get_attribute(entry, "numId"): entry for entry in numbering.findall("{*}num")}
        self._definitions = {
            get_attribute(entry, "abstractNumId"): entry for entry in numbering.findall("{*}abstractNum")
        }
        self._numbers: dict[str | None, dict[int, int]] = {}  # By definition, which several lists can share.
        self._restarted: set[tuple[str | None, int]] = set()

    def count_paragraph(self, paragraph: Element) -> str:
        """Return its label, indented by its level. It is empty if the paragraph has no number."""
        list_id = self._find_property(paragraph, "numId")
        depth = int(self._find_property(paragraph, "ilvl") or 0)
        instance = self._lists.get(list_id)
        if instance is None or not 0 <= depth < LEVEL_COUNT:
            return ""
        definition_id = get_attribute(instance.find("{*}abstractNumId"))
        definition = self._definitions.get(definition_id, Element(""))
        levels = {
            int(get_attribute(level, "ilvl") or 0): level
            for level in (*definition.findall("{*}lvl"), *instance.findall("{*}lvlOverride/{*}lvl"))
        }
        if depth not in levels or get_attribute(levels[depth].find("{*}numFmt")) == "bullet":
            return ""
        starts = {index: int(get_attribute(level.find("{*}start")) or 0) for index, level in levels.items()}
        previous = self._numbers.get(definition_id, {})
        numbers = {index: previous.get(index, starts.get(index, 1)) for index in range(depth)}
        numbers[depth] = previous[depth] + 1 if depth in previous else starts[depth]
        for override in instance.findall("{*}lvlOverride"):
            start = get_attribute(override.find("{*}startOverride"))
            if start and get_attribute(override, "ilvl") == str(depth) and (list_id, depth) not in self._restarted:
                self._restarted.add((list_id, depth))
                numbers[depth] = int(start)
        self._numbers[definition_id] = numbers

        def format_placeholder(placeholder: re.Match[str]) -> str:
            index = int(placeholder[1]) - 1
            style = get_attribute(levels.get(index, Element("")).find("{*}numFmt")) or ""
            return _format_number(numbers.get(index, 1), style if levels[depth].find("{*}isLgl") is None else "")

        template = (get_attribute(levels[depth].find("{*}lvlText")) or "")[:100]
        return "  " * depth + re.sub(r"%(\d)", format_placeholder, template) if template else ""

    def _find_property(self, paragraph: Element, name: str) -> str | None:
        """The paragraph's own numbering property, or else the one that its style inherits."""
        source = paragraph
        style_id = get_attribute(paragraph.find("{*}pPr/{*}pStyle"))
        for _ in range(MAX_STYLE_DEPTH):
            value = get_attribute(source.find(f"{{*}}pPr/{{*}}numPr/{{*}}{name}"))
            if value is not None or style_id not in self._styles:
                return value
            source = self._styles[style_id]
            style_id = get_attribute(source.find("{*}basedOn"))
        return None


def _format_number(number: int, style: str) -> str:
    text = str(number)
    if style.endswith("Letter") and 0 < number < 4000:
        repeat_count, letter_index = divmod(number - 1, 26)
        text = chr(ord("a") + letter_index) * (repeat_count + 1)
    elif style.endswith("Roman") and 0 < number < 4000:
        text = "".join(digits[int(digit)] for digits, digit in zip(ROMAN_DIGITS, f"{number:04}", strict=True))
    return text.upper() if style.startswith("upper") else text
