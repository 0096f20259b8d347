"""Only `store/migrations/` reads a format or reader version, or names an earlier release."""

import ast
import re

import pytest

from tests.harness.studies import ROOT

VERSION_NAMES = {"PLAN_FORMAT", "READER_VERSION", "stored_format"}
EARLIER_RELEASE = re.compile(r"\b0\.[123]\.0\b|\bolder (Rooftop|release|reader)|first releases|\bformat [123]\b")
EXEMPT_PATHS = (ROOT / "harness/rooftop/store/migrations", ROOT / "harness/rooftop/version.py")


def is_version_read(node):
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) if name in VERSION_NAMES:
            return True
        case ast.Attribute(attr="reader" | "format", value=owner):
            return ast.unparse(owner).endswith(("line", "plan", "manifest"))
        case ast.Subscript(slice=ast.Constant(value="reader" | "format")):
            return True
        case ast.Call(func=ast.Attribute(attr="get"), args=[ast.Constant(value="reader" | "format"), *_]):
            return True
    return False


def is_version_comparison(node):
    if not isinstance(node, ast.Compare):
        return False
    # A JSON Schema's `format` is looked up in a collection of names, and is no version.
    is_name_lookup = isinstance(node.ops[0], ast.In | ast.NotIn) and isinstance(node.comparators[0], ast.Name)
    return not is_name_lookup and any(map(is_version_read, ast.walk(node)))


def find_violations(source):
    """Return the numbers of the lines of `source` that compare a version or mention an earlier release."""
    comparisons = filter(is_version_comparison, ast.walk(ast.parse(source)))
    comparison_lines = [node.lineno for node in comparisons]
    mention_lines = [
        line_number for line_number, line in enumerate(source.splitlines(), start=1) if EARLIER_RELEASE.search(line)
    ]
    return comparison_lines + mention_lines


@pytest.mark.parametrize(
    "source",
    [
        "line.reader < 3",
        "version > PLAN_FORMAT",
        "self.plan.format == 1",
        "fields.get('format') == 2",
        "fields['reader'] < 2",
        "# Release 0.2.0 stored none.",
    ],
)
def test_the_check_finds_a_planted_violation(source):
    assert find_violations(source) == [1]


def test_no_other_module_reads_a_version():
    paths = [path for package in ("harness", "agents", "sim") for path in (ROOT / package).rglob("*.py")]
    checked_paths = [path for path in paths if not any(map(path.is_relative_to, EXEMPT_PATHS))]
    violations = [
        f"{path}:{line_number}" for path in checked_paths for line_number in find_violations(path.read_text("utf-8"))
    ]
    assert checked_paths
    assert violations == []
