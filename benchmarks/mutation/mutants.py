"""Small wrong versions of a module: one operator, number, name or statement changed in each."""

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
# Calls that can be left out, leaving their first argument.
_PASSING = ("abs", "clip", "minimum", "maximum", "min", "max", "nan_to_num", "sorted")


@dataclass(frozen=True)
class Mutant:
    """`unit` is the changed function, or the changed assignment of a constant."""

    module: ModuleType
    owner: str | None
    unit: ast.stmt
    label: str

    def apply(self) -> None:
        """In place, so that all who imported the original now have the mutant."""
        tree = ast.fix_missing_locations(ast.Module([self.unit], []))
        code, names = compile(tree, "mutant", "exec"), vars(self.module)
        if isinstance(self.unit, ast.FunctionDef):
            found = (vars(names[self.owner]) if self.owner else names)[self.unit.name]
            function = getattr(found, "fget", None) or getattr(found, "__func__", found)
            function.__code__ = next(c for c in code.co_consts if isinstance(c, CodeType))
            return
        before = dict(names)
        exec(code, names)
        changed = {k: v for k, v in names.items() if v is not before.get(k) and k[0] != "_"}
        for other in list(sys.modules.values()):
            if getattr(other, "__package__", None) == self.module.__package__:
                vars(other).update(changed)


def mutants(module: ModuleType) -> Iterator[Mutant]:
    path = Path(module.__file__)
    for top in ast.parse(path.read_text()).body:
        owner = top.name if isinstance(top, ast.ClassDef) else None
        for unit in top.body if owner else [top]:
            if isinstance(unit, ast.FunctionDef) or (isinstance(unit, ast.Assign) and not owner):
                place = ".".join(filter(None, [path.stem, owner, getattr(unit, "name", None)]))
                for changed, change in _variants(unit):
                    yield Mutant(module, owner, changed, f"{place}: {change}")


def _variants(unit: ast.stmt) -> Iterator[tuple[ast.stmt, str]]:
    for number, (node, parent) in enumerate(_nodes(unit)):
        for replacement in _replacements(node):
            changed = copy.deepcopy(unit)
            old, holder = list(_nodes(changed))[number]
            for field, value in ast.iter_fields(holder):
                if value is old:
                    setattr(holder, field, replacement)
                elif isinstance(value, list):
                    value[:] = [replacement if each is old else each for each in value]
            # A bare number or name says too little without what surrounds it.
            brief = isinstance(node, ast.Constant | ast.Name | ast.UnaryOp | ast.Attribute)
            before, after = (parent, holder) if brief else (node, replacement)
            yield (
                changed,
                " -> ".join(ast.unparse(each).splitlines()[0] for each in (before, after)),
            )


def _nodes(parent: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each node below, with its parent; but no type annotation or decorator."""
    for field, value in ast.iter_fields(parent):
        if field not in ("annotation", "returns", "decorator_list"):
            for node in value if isinstance(value, list) else [value]:
                if isinstance(node, ast.expr | ast.stmt | ast.keyword | ast.comprehension):
                    yield node, parent
                    yield from _nodes(node)


def _replacements(node: ast.AST) -> Iterator[ast.AST]:
    def but(**fields: object) -> ast.AST:
        changed = copy.deepcopy(node)
        vars(changed).update(fields)
        return changed

    if type(getattr(node, "op", None)) in _OPERATORS:
        yield but(op=_OPERATORS[type(node.op)]())
    match node:
        case ast.Compare(ops=ops):
            for index, op in enumerate(ops):
                yield but(ops=[*ops[:index], _OPERATORS[type(op)](), *ops[index + 1 :]])
        case ast.BoolOp(values=values):
            for index in range(len(values)):
                rest = values[:index] + values[index + 1 :]
                yield but(values=rest) if len(rest) > 1 else rest[0]
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value * 2 or value + 1)
        case ast.Name(id=name) if name in _NAMES:
            yield but(id=_NAMES[name])
        case ast.Attribute(attr=name) if name in _NAMES:
            yield but(attr=_NAMES[name])
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[first, *_]):
            if name in _PASSING:
                yield first
        case ast.If(test=test) | ast.IfExp(test=test):
            yield but(test=ast.UnaryOp(ast.Not(), test))
        case (
            ast.Assign()
            | ast.AugAssign()
            | ast.Expr(value=ast.Call() | ast.Yield() | ast.YieldFrom())
        ):
            yield ast.Pass()
