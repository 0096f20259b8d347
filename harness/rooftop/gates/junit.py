"""Write a gate's checks, or its error, as JUnit XML, which CI servers show as tests."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from rooftop.errors import InputError, StorageError
from rooftop.files.outputs import OutputFile, append_checksum
from rooftop.files.paths import AnyPath, parse_user_path
from rooftop.gates.result import Gate, escape_control_characters, format_check
from rooftop.store.directory import JOURNAL_FILENAME
from rooftop.store.migrations.outputs import is_legacy_junit


class JunitReport:
    """The file that `--junit` names. It is replaced only if Rooftop wrote it, and never if it is part of a run."""

    def __init__(self, junit: AnyPath, baseline: AnyPath | None = None) -> None:
        path = parse_user_path(junit)
        if path.exists() and not path.is_file():
            raise InputError(f"--junit should name a file, such as gate.xml, and '{path}' is not one.")
        is_baseline = baseline is not None and path.resolve() == parse_user_path(baseline).resolve()
        is_in_run = any((directory / JOURNAL_FILENAME).exists() for directory in path.resolve().parents[:2])
        if path.suffix.lower() != ".xml" and (is_baseline or is_in_run):
            raise InputError(f"--junit {path} could overwrite results. Name another file, such as gate.xml.")
        self._output = OutputFile(path, "--junit", is_legacy_output=is_legacy_junit)

    def write_checks(self, gate: Gate, elapsed_s: float) -> None:
        """Write a case for each check. One that is not shown is a failure, as a skipped test leaves a build green."""
        failure_count = sum(check.status != "passed" for check in gate.checks)
        root, suite = _build_suite(len(gate.checks), failure_count, 0, elapsed_s)
        suite.set("skipped", str(sum(check.known_failure for check in gate.checks)))
        for check in gate.checks:
            case = _add_junit_test_case(suite, check.model or "run", check.name, elapsed_s / len(gate.checks))
            if check.known_failure:
                SubElement(case, "skipped", message=escape_control_characters(f"known failure: {check.detail}"))
            elif check.status == "passed":
                SubElement(case, "system-out").text = format_check(check)
            else:
                message = escape_control_characters(f"{check.status.replace('_', ' ')}: {check.detail}")
                SubElement(case, "failure", type=check.status, message=message).text = format_check(check)
        SubElement(suite, "system-out").text = "\n".join(
            map(escape_control_characters, (gate.answer, gate.method, *gate.notes))
        )
        self._write_xml(root)

    def write_error(self, message: str, elapsed_s: float = 0) -> None:
        root, suite = _build_suite(1, 0, 1, elapsed_s)
        case = _add_junit_test_case(suite, "run", "the gate gave a verdict", elapsed_s)
        SubElement(
            case, "error", type="error", message=escape_control_characters(message)
        ).text = escape_control_characters(message)
        self._write_xml(root)

    def _write_xml(self, root: Element) -> None:
        ElementTree.indent(root)
        xml: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
        try:
            self._output.write(append_checksum(xml + b"\n"))
        except StorageError as error:
            raise InputError(f"--junit: {error}") from None


def _build_suite(test_count: int, failure_count: int, error_count: int, elapsed_s: float) -> tuple[Element, Element]:
    """Return the document's root and its one suite."""
    totals = {
        "tests": str(test_count),
        "failures": str(failure_count),
        "errors": str(error_count),
        "time": f"{elapsed_s:.3f}",
    }
    root = Element("testsuites", totals)
    return root, SubElement(root, "testsuite", totals, name="rooftop gate", skipped="0")


def _add_junit_test_case(suite: Element, class_name: str, name: str, elapsed_s: float) -> Element:
    attributes = {
        "classname": escape_control_characters(class_name),
        "name": escape_control_characters(name),
        "time": f"{elapsed_s:.3f}",
    }
    return SubElement(suite, "testcase", attributes)
