"""The limits that keep the source easy to find one's way in."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

import grimp

from tests.support.environment import ROOT

MODULES = [path for path in (ROOT / "app").rglob("*.py") if path.name != "__init__.py"]


def test_no_folder_holds_more_than_fifteen_modules():
    assert [folder for folder, count in Counter(path.parent for path in MODULES).items() if count > 15] == []


def test_no_import_is_circular():
    graph = grimp.build_graph("app", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules  # a cycle raises, and is named


def test_few_imports_stand_inside_functions():
    inside = {
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for path in MODULES
        if path.parent.name != "cli"
        for function in ast.walk(ast.parse(path.read_text()))
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert len(inside) <= 25, sorted(inside)


def test_no_test_imports_a_benchmark():
    assert [
        path
        for path in (ROOT / "tests").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("benchmarks")
    ] == []
