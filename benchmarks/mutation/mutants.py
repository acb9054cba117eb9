"""Generates a module's mutants, each with one operator, number, name or statement changed."""

import ast
import copy
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, ModuleType

_PAIRS = [
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.BitAnd, ast.BitOr),
    (ast.And, ast.Or),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
]
_OPERATORS = {one: other for pair in _PAIRS for one, other in (pair, pair[::-1])}
_OPERATORS |= {ast.Pow: ast.Mult, ast.MatMult: ast.Mult}
_NAME_PAIRS = [("min", "max"), ("minimum", "maximum"), ("any", "all"), ("argmin", "argmax")]
_NAMES = {one: other for pair in _NAME_PAIRS for one, other in (pair, pair[::-1])}
# Calls that a mutant replaces by their first argument.
_REMOVABLE_CALLS = ("abs", "clip", "minimum", "maximum", "min", "max", "nan_to_num", "sorted")


@dataclass(frozen=True)
class Mutant:
    """One small change to a module, which some test should notice."""

    module: ModuleType
    owner: str | None  # the class that `unit` is in
    unit: ast.stmt  # the changed function, constant or attribute's initial value
    label: str  # as survivors.yaml lists it
    lines: frozenset[int]  # a test that runs none of these lines of the module cannot notice it

    def apply(self) -> None:
        """Patch the loaded module in place, so that its importers get the change too."""
        tree = ast.fix_missing_locations(ast.Module([self.unit], []))
        code, names = compile(tree, "mutant", "exec"), vars(self.module)
        if isinstance(self.unit, ast.FunctionDef):
            found = (vars(names[self.owner]) if self.owner else names)[self.unit.name]
            # These hold the function of a property, a cached property and a static method.
            wrapped = (getattr(found, name, None) for name in ("fget", "func", "__func__"))
            function = next(filter(None, wrapped), found)
            function.__code__ = next(c for c in code.co_consts if isinstance(c, CodeType))
            return
        if self.owner:
            value = eval(ast.unparse(self.unit.value), names)
            setattr(names[self.owner], self.unit.target.id, value)
            return
        before = dict(names)
        exec(code, names)
        changed = {k: v for k, v in names.items() if v is not before.get(k) and k[0] != "_"}
        for other in list(sys.modules.values()):
            if getattr(other, "__package__", None) == self.module.__package__:
                vars(other).update(changed)


def mutants(module: ModuleType) -> Iterator[Mutant]:
    """Yield every mutant of a module."""
    path = Path(module.__file__)
    tree = ast.parse(path.read_text())
    for top in tree.body:
        owner = top.name if isinstance(top, ast.ClassDef) else None
        for unit in top.body if owner else [top]:
            if _is_mutable(unit, top):
                place = ".".join(filter(None, [path.stem, owner, getattr(unit, "name", None)]))
                for changed, change, node in _variants(unit):
                    lines = _affected_lines(tree, unit, node)
                    yield Mutant(module, owner, changed, f"{place}: {change}", lines)


def _affected_lines(tree: ast.Module, unit: ast.stmt, node: ast.AST) -> frozenset[int]:
    """Return the lines of the statement around a changed node, or of those that use a constant.

    It is empty for a public name, which other modules may use.
    """
    nodes = [node]
    if not isinstance(unit, ast.FunctionDef):
        name = ast.unparse(unit.target if isinstance(unit, ast.AnnAssign) else unit.targets[0])
        uses = (x for x in ast.walk(tree) if name in (getattr(x, "id", 0), getattr(x, "attr", 0)))
        nodes = list(uses) if name.startswith("_") else []
    statements = [x for x in ast.walk(tree) if isinstance(x, ast.stmt)]
    # The walk is breadth first, so the last statement that holds a line is the innermost.
    spans = [range(x.lineno, x.end_lineno + 1) for x in statements]
    innermost = ([span for span in spans if x.lineno in span][-1] for x in nodes)
    return frozenset(line for span in innermost for line in span)


def _is_mutable(unit: ast.stmt, top: ast.stmt) -> bool:
    """Return whether a statement, within the module's statement `top`, can be patched in place."""
    if isinstance(unit, ast.AnnAssign):
        # A dataclass has already copied its defaults into its constructor.
        decorators = [ast.unparse(node) for node in getattr(top, "decorator_list", [])]
        return unit.value is not None and not any("dataclass" in text for text in decorators)
    return isinstance(unit, ast.FunctionDef) or (isinstance(unit, ast.Assign) and unit is top)


def _variants(unit: ast.stmt) -> Iterator[tuple[ast.stmt, str, ast.AST]]:
    """Yield each changed copy of a statement, a description of its change, and the old node."""
    for number, (node, parent) in enumerate(_nodes(unit)):
        for replacement in _replacements(node):
            changed = copy.deepcopy(unit)
            old, holder = list(_nodes(changed))[number]
            for field, value in ast.iter_fields(holder):
                if value is old:
                    setattr(holder, field, replacement)
                elif isinstance(value, list):
                    value[:] = [replacement if item is old else item for item in value]
            # A bare number or name says too little without what surrounds it.
            brief = isinstance(node, ast.Constant | ast.Name | ast.UnaryOp | ast.Attribute)
            before, after = (parent, holder) if brief else (node, replacement)
            change = " -> ".join(ast.unparse(part).splitlines()[0] for part in (before, after))
            yield changed, change, node


def _nodes(parent: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Yield each descendant with its parent, except in type annotations and decorators."""
    for field, value in ast.iter_fields(parent):
        if field not in ("annotation", "returns", "decorator_list"):
            for node in value if isinstance(value, list) else [value]:
                if isinstance(node, ast.expr | ast.stmt | ast.keyword | ast.comprehension):
                    yield node, parent
                    yield from _nodes(node)


def _replacements(node: ast.AST) -> Iterator[ast.AST]:
    def copy_with(**fields: object) -> ast.AST:
        changed = copy.deepcopy(node)
        vars(changed).update(fields)
        return changed

    if type(getattr(node, "op", None)) in _OPERATORS:
        yield copy_with(op=_OPERATORS[type(node.op)]())
    match node:
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                yield copy_with(ops=[*ops[:index], _OPERATORS[type(op)](), *ops[index + 1 :]])
        case ast.BoolOp(values=values):
            for index in range(len(values)):
                rest = values[:index] + values[index + 1 :]
                yield copy_with(values=rest) if len(rest) > 1 else rest[0]
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value * 2 or value + 1)
        case ast.Name(id=name) if name in _NAMES:
            yield copy_with(id=_NAMES[name])
        case ast.Attribute(attr=name) if name in _NAMES:
            yield copy_with(attr=_NAMES[name])
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[first, *_]):
            if name in _REMOVABLE_CALLS:
                yield first
        case ast.If(test=test) | ast.IfExp(test=test):
            yield copy_with(test=ast.UnaryOp(ast.Not(), test))
        case (
            ast.Assign()
            | ast.AugAssign()
            | ast.Expr(value=ast.Call() | ast.Yield() | ast.YieldFrom())
        ):
            yield ast.Pass()
