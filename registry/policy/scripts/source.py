"""What can be told from a script's text, with no sandbox. Nothing here is a guard: `call` checks for itself."""

import ast
import warnings
from dataclasses import dataclass
from typing import TypeGuard


@dataclass(frozen=True)
class Source:
    syntax_error: str = ""
    has_result: bool = True
    called: tuple[str, ...] = ()
    """The tools that it names in plain text."""


def read_source(code: str) -> Source:
    try:
        tree = _parsed(code)
    except SyntaxError as error:
        # The sandbox speaks a later Python than ours may be, in which f-strings can nest their quotes.
        return Source() if "f-string" in error.msg else Source(f"Line {error.lineno or 1}: {error.msg}.")
    except (ValueError, RecursionError, MemoryError):
        return Source("It holds a NUL, or is nested too deeply.")
    last = tree.body[-1] if tree.body else None
    ends_in_a_value = isinstance(last, ast.Expr) and not is_call_of(last.value, "print")
    calls = (node for node in ast.walk(tree) if is_call_of(node, "call"))
    names = (it.value for node in calls for it in node.args[:1] if isinstance(it, ast.Constant))
    return Source(
        has_result=ends_in_a_value or any(map(_returns, tree.body)),
        called=tuple(dict.fromkeys(name for name in names if isinstance(name, str))),
    )


def _parsed(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code)


def syntax_tree(code: str) -> ast.Module | None:
    try:
        return _parsed(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def is_call_of(node: ast.AST, name: str) -> TypeGuard[ast.Call]:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == name


def _returns(node: ast.AST) -> bool:
    """The sandbox takes a `return` outside any function as the result."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
        return False
    return isinstance(node, ast.Return) or any(map(_returns, ast.iter_child_nodes(node)))
