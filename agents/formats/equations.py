"""Converting an Office equation (OMML) to one line of text."""

from xml.etree.ElementTree import Element

# Each construct's arguments, by the local names of their elements.
TEMPLATES = {
    "f": "({num})/({den})",
    "sSup": "{e}^({sup})",
    "sSub": "{e}_({sub})",
    "sSubSup": "{e}_({sub})^({sup})",
    "sPre": "_({sub})^({sup}){e}",
    "rad": "^({deg})√({e})",
    "nary": "{symbol}_({sub})^({sup}) {e}",
    "func": "{fName} {e}",
    "limLow": "{e}_({lim})",
    "limUpp": "{e}^({lim})",
    "acc": "{e}{symbol}",
}
DEFAULT_SYMBOLS = {"nary": "∫", "acc": "\u0302"}
SEPARATORS = {"m": "; ", "mr": ", ", "eqArr": "; "}
ARGUMENT_NAMES = ("e", "num", "den", "sub", "sup", "deg", "lim", "fName")


def get_local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def format_equation(element: Element) -> str:
    name = get_local_name(element)
    if name == "t":
        return element.text or ""
    parts = [(get_local_name(child), format_equation(child)) for child in element]
    parts = [(child_name, text) for child_name, text in parts if not child_name.endswith("Pr") and child_name != "del"]
    if name in TEMPLATES:
        arguments = dict.fromkeys(ARGUMENT_NAMES, "") | dict(parts)
        arguments["symbol"] = _get_property(element, "chr", DEFAULT_SYMBOLS.get(name, ""))
        return TEMPLATES[name].format_map(arguments).replace("_()", "").replace("^()", "")
    texts = [text for _, text in parts]
    if name == "d":
        content = _get_property(element, "sepChr", "|").join(texts)
        return _get_property(element, "begChr", "(") + content + _get_property(element, "endChr", ")")
    return SEPARATORS.get(name, "").join(texts)


def _get_property(element: Element, name: str, default: str) -> str:
    found = element.find(f"{{*}}{get_local_name(element)}Pr/{{*}}{name}")
    return default if found is None else next(iter(found.attrib.values()), default)
