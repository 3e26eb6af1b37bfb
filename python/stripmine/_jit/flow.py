"""Which variables carry a value from one path of a function to another."""

import ast

from .definition import names_in

Names = frozenset[str]


def liveness(body: list[ast.stmt]) -> tuple[Names, dict[ast.stmt, list[tuple[str, bool]]]]:
    """The names that some path reads before it assigns them, and the merges.

    The merges of an `if` or a loop are the names that it assigns and that are read where its paths
    meet. Each comes with whether its value from before the statement matters. These are the places
    where SSA form has a phi, and so where Numba unifies types.
    """
    found: dict[ast.stmt, list[tuple[str, bool]]] = {}

    def reads(node: ast.AST) -> Names:
        return frozenset(names_in([node], ast.Load))

    def block(statements: list[ast.stmt], live: Names, jumps: tuple[Names, Names]) -> Names:
        for statement in reversed(statements):
            live = before(statement, live, jumps)
        return live

    def before(node: ast.stmt, after: Names, jumps: tuple[Names, Names]) -> Names:
        if isinstance(node, ast.Break | ast.Continue):
            return jumps[isinstance(node, ast.Continue)]
        if isinstance(node, ast.Return | ast.Raise):
            return reads(node)
        assigned = frozenset(names_in([node], ast.Store))
        if isinstance(node, ast.If):
            arms = block(node.body, after, jumps) | block(node.orelse, after, jumps)
            live, meeting = reads(node.test) | arms, after
        elif isinstance(node, ast.For):
            own = frozenset(names_in([node.target], ast.Store))
            meeting = after | (block(node.body, after, (after, after)) - own)
            block(node.body, meeting, (after, meeting))
            live = meeting | reads(node.iter)
        elif isinstance(node, ast.While):
            live = meeting = after | reads(node.test) | block(node.body, after, (after, after))
            block(node.body, meeting, (after, meeting))
        else:
            return reads(node) | (after | assigned if _updates(node) else after - assigned)
        found[node] = [(name, name in live) for name in sorted(assigned & meeting)]
        return live

    return block(body, frozenset(), (frozenset(), frozenset())), found


def passing(body: list[ast.stmt]) -> list[Names]:
    """For each statement, the names that are assigned again before any path can take them away."""
    found, later = list[Names](), Names()
    for node in reversed(body):
        assigned = frozenset(names_in([node], ast.Store))
        if isinstance(node, ast.Assign | ast.AugAssign):
            found.append(later)
            later |= assigned
        else:
            found.append(Names())
            jumps = any(isinstance(part, ast.Break | ast.Continue) for part in ast.walk(node))
            later = Names() if jumps else later - assigned
    return found[::-1]


def _updates(node: ast.stmt) -> bool:
    return isinstance(node, ast.AugAssign) or isinstance(node, ast.AnnAssign) and not node.value


def leaves(node: ast.stmt) -> bool:
    """Whether this is a jump, or a loop that only a `return` ends."""
    if isinstance(node, ast.While):
        return getattr(node.test, "value", None) in (True, 1) and not _breaks(node.body)
    return isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue)


def _breaks(body: list[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Break) or isinstance(node, ast.If) and _breaks(node.body + node.orelse)
        for node in body
    )
