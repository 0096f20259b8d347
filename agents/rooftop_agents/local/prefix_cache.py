"""A cache of the keys and values of processed token sequences, which stores each common prefix once."""

from collections import OrderedDict
from dataclasses import dataclass, field

from rooftop_agents.local.parallel import FloatArray


def compute_common_prefix_length(first: list[int], second: list[int]) -> int:
    mismatches = (
        index
        for index, (first_token, second_token) in enumerate(zip(first, second, strict=False))
        if first_token != second_token
    )
    return next(mismatches, min(len(first), len(second)))


@dataclass(eq=False)
class _Node:
    tokens: list[int]
    key_values: FloatArray
    children: dict[int, _Node] = field(default_factory=dict)


class PrefixCache:
    """A radix tree that evicts its least recently used leaves to stay within `limit_bytes`.

    The token axis is the second to last of every array.
    """

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self.size_bytes = 0
        self._roots: dict[int, _Node] = {}
        # Each node with the dictionary that holds it. A node always comes after its children, so the first is a leaf.
        self._lru_nodes: OrderedDict[_Node, dict[int, _Node]] = OrderedDict()

    def find_longest_prefix(self, tokens: list[int]) -> list[FloatArray]:
        """Return the keys and values of the longest cached prefix of `tokens`, in chunks."""
        path = self._find_matching_prefix_nodes(tokens)
        self._mark_recently_used([node for node, _ in path])
        return [node.key_values[..., :length, :] for node, length in path]

    def add_prefix(self, tokens: list[int], key_values: FloatArray) -> None:
        path = self._find_matching_prefix_nodes(tokens)
        nodes, cached_count = [node for node, _ in path], sum(length for _, length in path)
        if cached_count < len(tokens):
            if path and path[-1][1] < len(nodes[-1].tokens):
                nodes[-1] = self._split_node(*path[-1])
            leaf = _Node(tokens[cached_count:], key_values[..., cached_count : len(tokens), :].copy())
            self._attach_node(leaf, nodes[-1].children if nodes else self._roots)
            self.size_bytes += leaf.key_values.nbytes
            nodes.append(leaf)
        self._mark_recently_used(nodes)
        while self.size_bytes > self._limit_bytes:
            oldest, siblings = self._lru_nodes.popitem(last=False)
            del siblings[oldest.tokens[0]]
            self.size_bytes -= oldest.key_values.nbytes

    def _find_matching_prefix_nodes(self, tokens: list[int]) -> list[tuple[_Node, int]]:
        path, children, offset = [], self._roots, 0
        while offset < len(tokens) and (node := children.get(tokens[offset])):
            length = compute_common_prefix_length(node.tokens, tokens[offset:])
            path.append((node, length))
            if length < len(node.tokens):
                break
            children, offset = node.children, offset + length
        return path

    def _split_node(self, node: _Node, length: int) -> _Node:
        """Insert a parent with the first `length` tokens of `node`. Both get copies, so that each can be freed."""
        parent = _Node(node.tokens[:length], node.key_values[..., :length, :].copy())
        self._attach_node(parent, self._lru_nodes[node])
        node.tokens, node.key_values = node.tokens[length:], node.key_values[..., length:, :].copy()
        self._attach_node(node, parent.children)
        return parent

    def _attach_node(self, node: _Node, siblings: dict[int, _Node]) -> None:
        siblings[node.tokens[0]] = node
        self._lru_nodes[node] = siblings

    def _mark_recently_used(self, path: list[_Node]) -> None:
        for node in reversed(path):
            self._lru_nodes.move_to_end(node)
