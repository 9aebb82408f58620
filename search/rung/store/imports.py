"""What a Python file imports, found without running it."""

import ast
import warnings
from pathlib import Path


def parse(file: Path) -> ast.Module:
    """Empty if it is not valid Python. Running it gives the better message."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def modules_of(node: ast.AST) -> list[str]:
    """The absolute names that an import statement starts from. Empty for any other node."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [node.module]
    return []


def imported_packages(file: Path) -> set[str]:
    """The top-level names of all that the file imports, at any depth."""
    return {name.partition(".")[0] for node in ast.walk(parse(file)) for name in modules_of(node)}
