"""A workflow of three nodes in sequence."""

from tests.support.clients import make_node

CHAIN_CODE = (
    "def a(node): return {'out': 1}\ndef b(node): return {'out': node.inputs['x'] + 1}\ndef c(node): return {'out': 3}"
)
CHAIN_NODES = make_node("a", "out"), make_node("b", "out", x="a.out"), make_node("c", "out", x="b.out")
