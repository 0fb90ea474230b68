"""JUnit XML: a suite for each rulebook, and a test for each property and cover."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cmr_verify.checking.results import Report, Result
from cmr_verify.reports import findings, outline

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def render(reports: Sequence[Report]) -> str:
    """An unknown verdict is an error, since viewers show a skipped test as harmless."""
    root = Element("testsuites", name="cmr-verify")
    paths = outline.distinct(str(report.rulebook.origin.path) for report in reports)
    for path, report in zip(paths, reports, strict=True):
        suite = SubElement(root, "testsuite", name=path)
        names = outline.distinct(result.name for result in report.results)
        for name, result in zip(names, report.results, strict=True):
            place = {"file": result.file, "line": str(result.line)}
            group = f"{path}: {result.file}" if reports[1:] else result.file
            _fill(SubElement(suite, "testcase", place, name=name, classname=group), result, report)
        SubElement(suite, "system-out").text = findings.scope_text(report)
    return _text(root)


def render_error(stop: outline.Stop) -> str:
    error = stop.error
    root = Element("testsuites", name="cmr-verify")
    suite = SubElement(root, "testsuite", name="cmr-verify")
    case = SubElement(suite, "testcase", name="check", classname="cmr-verify")
    SubElement(case, "error", type="stopped", message=error.partition("\n")[0]).text = error
    return _text(root)


def _fill(case: Element, result: Result, report: Report) -> None:
    if not outline.passes(result, report):
        tag = "error" if result.verdict == "unknown" else "failure"
        outcome = SubElement(case, tag, type=outline.standing(result))
        outcome.set("message", findings.title(result))
        outcome.text = findings.message(result, report)
    elif said := [*outline.notes(result, report), *findings.evidence(result, report).splitlines()]:
        SubElement(case, "system-out").text = "\n".join(said)


def _text(root: Element) -> str:
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(count, str(len(list(element.iter(tag)))))
    indent(root)
    text = _NOT_XML.sub("\ufffd", tostring(root, encoding="unicode"))
    plain = text.encode("ascii", "xmlcharrefreplace").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{plain}\n'
