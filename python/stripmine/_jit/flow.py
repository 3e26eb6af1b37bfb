"""Which variables carry a value from one path of a function to another."""

import ast

Names = frozenset[str]
_SCOPES = ast.Lambda, ast.FunctionDef, ast.ListComp, ast.GeneratorExp


class Flow:
    """The names that a body reads and assigns, and its merges.

    A merge is of the names that a statement assigns and that are read where its paths meet: after
    an `if` or a loop, or at the head of a loop. These are the places where SSA form has a phi, and
    so where Numba unifies types.
    """

    def __init__(self, body: list[ast.stmt]) -> None:
        self._names: dict[ast.AST, tuple[Names, Names]] = {}
        # A function that is defined here may read these at any later time.
        self._captured = Names()
        self.read, self.assigned = (
            Names().union(*(self.names(node)[k] for node in body)) for k in (0, 1)
        )
        self.after: dict[ast.stmt, list[str]] = {}
        self.at_head: dict[ast.stmt, list[str]] = {}
        self._block(body, Names(), (Names(), Names()))

    def names(self, node: ast.AST) -> tuple[Names, Names]:
        """Those that `node` reads, and those that it assigns in this function."""
        if isinstance(node, ast.Name):
            names = Names([node.id])
            return (names, Names()) if isinstance(node.ctx, ast.Load) else (Names(), names)
        if node not in self._names:
            read, assigned = Names(), Names()
            for child in ast.iter_child_nodes(node):
                if child._fields:
                    more = self.names(child)
                    read, assigned = read | more[0], assigned | more[1]
            if isinstance(node, ast.Lambda | ast.FunctionDef):
                self._captured |= read
            if isinstance(node, _SCOPES):
                assigned = Names([node.name] if isinstance(node, ast.FunctionDef) else [])
            elif isinstance(node, ast.AugAssign):
                read |= assigned
            self._names[node] = read, assigned
        return self._names[node]

    def _block(self, statements: list[ast.stmt], live: Names, jumps: tuple[Names, Names]) -> Names:
        for statement in reversed(statements):
            live = self._before(statement, live, jumps)
        return live

    def _before(self, node: ast.stmt, after: Names, jumps: tuple[Names, Names]) -> Names:
        read, assigned = self.names(node)
        if isinstance(node, ast.Break | ast.Continue):
            return jumps[isinstance(node, ast.Continue)]
        if isinstance(node, ast.Return | ast.Raise):
            return read
        if isinstance(node, ast.With):
            return self._block(node.body, after, jumps)
        if not isinstance(node, ast.If | ast.For | ast.While):
            return read | (
                after if isinstance(node, ast.AnnAssign) and not node.value else after - assigned
            )
        self.after[node] = sorted(assigned & (after | self._captured))
        otherwise = self._block(node.orelse, after, jumps)
        if isinstance(node, ast.If):
            return self.names(node.test)[0] | self._block(node.body, after, jumps) | otherwise
        each, own = self.names(node.target if isinstance(node, ast.For) else node.test)
        head = otherwise | each | (self._block(node.body, Names(), (after, Names())) - own)
        self._block(node.body, head, (after, head))
        repeated = own.union(*(self.names(statement)[1] for statement in node.body))
        self.at_head[node] = sorted(repeated & (head | self._captured))
        return head | self.names(node.iter)[0] if isinstance(node, ast.For) else head
