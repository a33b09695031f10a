"""The two workflow nodes for tests of score gates."""

from tests.support.clients import make_node

NODES = make_node("a", "out", params={"n": 1}), make_node("b", "out", x="a.out", tools=["raise_error"])
