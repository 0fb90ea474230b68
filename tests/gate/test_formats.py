import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import jsonschema
import junitparser
import pytest

from cmr_verify import Rulebook, check
from cmr_verify.files import Origin, sha256
from cmr_verify.reports.formats import FORMATS, is_report, render, render_error
from tests.gate.helpers import NAMES, RICH, Page, junit_cases, looks_green, markdown_page, words

every_format = pytest.mark.parametrize("form", FORMATS)


@every_format
@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["good.prop"], 0),
        (["vacuous.prop", "good.prop", "--no-strict"], 0),
        (["vacuous.prop", "good.prop"], 1),
        (["good.prop", "bad.prop"], 1),
        (["good.prop", "-e", "cover apple & yellow"], 1),
        (["good.prop", "--timeout", "0"], 3),
    ],
)
def test_a_report_is_green_only_if_the_gate_passes(cli, form, arguments, status):
    ran = cli("check", "fruit.json", *arguments, "--format", form)
    assert (ran.status, looks_green(form, ran.out)) == (status, status == 0)
    assert is_report(ran.out.encode()[:1024])


@every_format
def test_the_report_of_an_error_is_not_green(form):
    text = render_error(form, "cannot read </script> ```")
    assert not looks_green(form, text) and is_report(text.encode()[:1024])
    assert "cannot read </script> ```" in words(form, text)


@pytest.mark.parametrize("form", ["junit", "markdown", "html"])
def test_a_report_carries_everything(cli, form):
    replace(Rulebook.load("fruit.json"), metadata={"imported": "cmr"}).save("fruit.json")
    said = words(form, cli("check", "fruit.json", *RICH, "--format", form).out)
    for part in [
        "Apples are round.",
        "in rule 1 of apple: round",
        "ounterexample 2",
        "it can occur on 1 of 2 rows",
        "Only the choice of rule",
        "rule 1 would have fired",
        "vacuous: the premise is impossible",
        "first not bruised",
        "second bruised",
        "fires on the first alone",
        "no input and no choice of rules makes it true",
        "which no property that holds needs",
        "red | !red",
        "(the free selector)",
        "This rulebook was imported",
        "A cover shows what the rules allow",
        *(sha256(Path(name).read_bytes()) for name in ("fruit.json", "rich.prop", "trace.csv")),
    ]:
        assert part in said


@pytest.mark.parametrize("form", ["junit", "sarif", "markdown", "html"])
def test_a_report_gives_the_exact_selector_and_the_reason_for_unknown(form):
    report = check("fruit.json", "good.prop", timeout=0, groups=False)
    said = words(form, render(form, [replace(report, network=Origin("w.safetensors", "ab" * 32))]))
    assert report.results[0].reason in said and "groups were ignored" in said
    assert "ab" * 32 in said and "(the exact selector)" in said and "free selector" not in said


@every_format
def test_names_stay_text(cli, form):
    said = words(form, cli("check", "hostile.json", "hostile.prop", "--format", form).out)
    assert [name for name in NAMES if name not in said] == []


def test_names_make_no_markup(cli):
    def report(form):
        return cli("check", "hostile.json", "hostile.prop", "--format", form).out

    tags = [tag for tag, _ in markdown_page(report("markdown")).tags]
    assert not {"a", "img", "script"}.intersection(tags)
    assert (tags.count("td"), tags.count("pre")) == (4 * len(NAMES), len(NAMES))
    tags = [tag for tag, _ in Page(report("html")).tags]
    assert "img" not in tags and tags.count("script") == 2
    assert [case.name for case in junit_cases(report("junit"))] == NAMES
    results = json.loads(report("sarif"))["runs"][0]["results"]
    assert not any("](" in result["message"]["text"] for result in results)


def test_the_page_refers_to_nothing_outside_itself(cli):
    text = cli("check", "fruit.json", *RICH, "--format", "html").out
    attributes = [each for _, each in Page(text).tags]
    targets = {each[key] for each in attributes for key in ("href", "src") if key in each}
    assert targets and targets <= {f"#{each['id']}" for each in attributes if "id" in each}
    assert text.isascii() and "url(" not in text and "@import" not in text


def test_junit(cli, write):
    write("twin.prop", 'property red: red | !red\nproperty "\ufffe\x01": round | !round')
    files = ["twin.prop", "bad.prop", "vacuous.prop"]
    text = cli("check", "fruit.json", *files, "--strict", "--format", "junit").out
    assert [
        (case.classname, case.name, [each.type for each in case.result])
        for case in junit_cases(text)
    ] == [
        ("twin.prop", "red", []),
        ("twin.prop", "\ufffd\ufffd", []),
        ("bad.prop", "red (2)", ["violated"]),
        ("vacuous.prop", "empty", ["vacuous"]),
    ]
    whole = junitparser.JUnitXml.fromstring(text.encode())
    assert (whole.tests, whole.failures, whole.errors) == (4, 2, 0)


def test_sarif_points_at_the_statement(cli, write, project):
    def run(*arguments):
        out = cli("check", "fruit.json", *arguments, "--format", "sarif").out
        return json.loads(out)["runs"][0]

    def place(result):
        found = result["locations"][0]["physicalLocation"]
        return result["ruleId"], found["artifactLocation"]["uri"], found["region"]["startLine"]

    spaced = write("my specs/a#b.prop", "\n\nproperty red: apple -> red")
    first = run("good.prop", "vacuous.prop", spaced, "-e", "forall y in [red]: {y}")
    assert list(map(place, first["results"])) == [
        ("violated", "my%20specs/a%23b.prop", 3),
        ("violated", "fruit.json", 1),
        ("vacuous", "vacuous.prop", 1),
    ]
    assert "{{y}}" in first["results"][1]["message"]["text"]
    assert len(first["properties"]["reports"][0]["results"]) == 5
    spaced.write_text("property red: apple -> red")
    moved = run(spaced)["results"][0]
    assert moved["partialFingerprints"] == first["results"][0]["partialFingerprints"]


@pytest.mark.parametrize(
    ("arguments", "uri"),
    [(["fruit.json", "wrong.prop"], "wrong.prop"), (["fruit.json", "absent.prop"], "fruit.json"),
     (["fruit.json", "--engine=none"], "fruit.json"), ([], ".")],
)  # fmt: skip
def test_sarif_of_an_error_has_a_result_with_a_place(cli, write, arguments, uri):
    write("wrong.prop", "apple ->")
    assert cli("check", *arguments, "--report", "sarif=out.sarif").status == 2
    (run,) = json.loads(Path("out.sarif").read_text())["runs"]
    (result,) = run["results"]
    assert (result["ruleId"], result["level"]) == ("stopped", "error")
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == uri
    assert run["invocations"][0]["executionSuccessful"] is False


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_a_stopped_report_names_its_rulebook(cli, write, form):
    write("pyproject.toml", '[tool.cmr-verify]\nrulebook="fruit.json"\nproperties="wrong.prop"')
    write("wrong.prop", "apple ->")
    for arguments in ([], ["fruit.json", "wrong.prop"]):
        cli("check", *arguments, "--report", f"{form}=out")
        said = words(form, Path("out").read_text())
        assert "STOPPED" in said and "fruit.json" in said


@pytest.mark.parametrize("form", ["html", "markdown"])
def test_the_rulebook_that_fails_comes_first(form):
    reports = [check("fruit.json", "good.prop"), check("hostile.json", "hostile.prop")]
    said = words(form, render(form, reports))
    assert said.index("hostile.json") < said.index("fruit.json")
    assert said.lower().index("violated </script>") < said.index("holds round")


@pytest.mark.parametrize(
    ("epoch", "date"),
    [("1700000000", "2023-11-14 22:13 UTC"), ("", r"20\d\d-\d\d-\d\d \d\d:\d\d UTC"),
     ("today", "no date"), ("9" * 30, "no date")],
)  # fmt: skip
def test_the_page_has_its_date(monkeypatch, epoch, date):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
    assert re.search(date, words("html", render_error("html", "bad input")))


def outputs(cli, form):
    """One rulebook with all kinds of result, unknowns, odd names, two rulebooks, and an error."""
    yield cli("check", "fruit.json", *RICH, "--format", form).out
    yield cli("check", "fruit.json", "good.prop", "-e", "red", "--timeout=0", "--format", form).out
    yield cli("check", "hostile.json", "hostile.prop", "--format", form).out
    yield render(form, [check("fruit.json", "good.prop"), check("fruit.json", "bad.prop")])
    yield render_error(form, "bad input")


def test_sarif_meets_its_schema(cli):
    path = Path(sys.prefix, "tools/sarif.schema.json")
    if not path.exists() and not os.environ.get("CMR_REQUIRE_TOOLS"):
        pytest.skip("needs the SARIF schema, which .ci/install-tools fetches")
    schema = json.loads(path.read_bytes())
    validator = jsonschema.validators.validator_for(schema)(schema)
    for text in outputs(cli, "sarif"):
        validator.validate(json.loads(text))
    assert not validator.is_valid(json.loads(text.replace('"error"', '"fatal"')))


def test_json_meets_its_schema_which_names_every_key(cli):
    schema = json.loads(cli("schema", "report").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    for definition in schema["$defs"].values():
        if "properties" in definition:
            definition["additionalProperties"] = False
    validator = jsonschema.Draft202012Validator(schema)
    texts = list(outputs(cli, "json"))
    for text in texts:
        validator.validate(json.loads(text))
    assert not validator.is_valid(json.loads(texts[0].replace('"holds"', '"true"')))
