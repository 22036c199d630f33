"""The main results in plain words, for the terminal, the report, the page and the model card."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from attnjax.decisions.labels import Labels
from attnjax.errors import listed, some
from attnjax.evaluation import events
from attnjax.evaluation.results import MAIN_RESULT, Tally

Found = Mapping[str, Any]  # One split of metrics.json.
# For images or exams, and for patients.
_SEVERE_CASES = {
    "classes": ("{severe} {units}", "with {severe}"),
    "grades": ("{units} of grade {severe}", "with grade {severe}"),
    "findings": ("{units} with {severe}", "with {severe}"),
}


def cases(found: Found) -> tuple[int, str]:
    """How many the figures count, and of what."""
    unit = "exams" if "exams" in found else "images"
    return found[unit]["value"], unit


def purpose(labels: Labels, unit: str) -> str:
    if labels.findings:
        return f"The model looks in {unit} for each of the findings {listed(labels.findings)}."
    if labels.kind == "grades":
        return f"The model grades {unit} as {listed(labels.classes, 'or')}, from the mildest up."
    return f"The model sorts {unit} into the classes {listed(labels.classes)}."


def headline(found: Found, labels: Labels) -> list[str]:
    """How near the grades came or how the findings fared, and then what was missed and cleared."""
    lead = _of_grades(found) if labels.kind == "grades" else _of_findings(found, labels)
    if "severe/count" in found:
        return [*lead, *_of_severe_classes(found, labels)]
    return lead or _sensitivities(found, labels)


def _of_grades(found: Found) -> list[str]:
    kappa = found["weighted_kappa"]
    agreement = (
        "" if kappa["value"] is None else f"The quadratic weighted kappa is {_number(kappa)}. "
    )
    return [
        f"{agreement}The predicted grade is off by {_number(found['grade_error'])} on average, and "
        f"is within one grade of the label for {percent(found['within_one'])}."
    ]


def _of_findings(found: Found, labels: Labels) -> list[str]:
    aucs = {name: found[f"auc/{name}"]["value"] for name in labels.findings}
    ranked = sorted((auc, name) for name, auc in aucs.items() if auc is not None)
    if not ranked:
        return []
    lead = f"The mean AUC of {len(ranked)} findings is {_number(found['auc'])}."
    ends = " It runs from {:.2f} for {} to {:.2f} for {}.".format(*ranked[0], *ranked[-1])
    return [lead + ends] if len(ranked) > 1 else [lead]


def _sensitivities(found: Found, labels: Labels) -> list[str]:
    recalls = ((name, found[f"recall/{name}"]) for name in labels.scored_classes)
    parts = [f"{percent(each)} for {name}" for name, each in recalls if each["value"] is not None]
    unit = cases(found)[1]
    return [f"Its sensitivity, the share of a class's {unit} that it names, is {listed(parts)}."]


def _of_severe_classes(found: Found, labels: Labels) -> list[str]:
    count, unit = cases(found)
    sentences = _counted(found, labels, "", unit)
    if "per_group/images" in found and found["per_group/images"]["value"] < count:
        first, *rest = _counted(found, labels, "per_group/", "patients or videos")
        sentences.append(" ".join([f"With one answer for each patient or video: {first}", *rest]))
    if "against/severe/missed" in found and (count := found["severe/count"]["value"]):
        before = round(found["against/severe/missed"]["value"] * count)
        sentences.append(f"The model that it is compared with missed {before} of those {count}.")
    return sentences


def by_finding(found: Found, labels: Labels, *, with_intervals: bool = True) -> list[list[str]]:
    """A table of several findings, with its header first."""

    def cell(key: str) -> str:
        estimate = found[key]
        if estimate["value"] is None:
            return "n/a"
        if isinstance(estimate["value"], int):
            return str(estimate["value"])
        return _number(estimate) if with_intervals else f"{estimate['value']:.2f}"

    columns = {"present": "Cases", "unknown": "Unknown", "auc": "AUC"}
    columns |= {"recall": "Sensitivity", "specificity": "Specificity", "precision": "PPV"}
    if not any(found[f"unknown/{name}"]["value"] for name in labels.findings):
        del columns["unknown"]
    rows = ([name, *(cell(f"{key}/{name}") for key in columns)] for name in labels.findings)
    return [["Finding", *columns.values()], *rows]


def reader_columns(found: Found) -> list[str]:
    matches = (re.fullmatch("reader/(.+)/model_auc", key) for key in found)
    return [match[1] for match in matches if match]


def against_readers(found: Found, labels: Labels) -> list[str]:
    """Who ranks the cases better, and what would change for patients."""
    sentences: list[str] = []
    for name in reader_columns(found):
        said = of_ranking(found, name), _of_deciding(found, name), _of_clearing(found, name, labels)
        sentences += filter(None, said)
    return sentences


def of_ranking(found: Found, column: str) -> str:
    prefix = f"reader/{column}/"
    gap = found[prefix + "difference"]
    if gap["value"] is None:
        return f"The grades in {column} cannot be compared: {gap['reason']}."
    unit = cases(found)[1]
    verdict = f"These {unit} show no clear difference between the model and the grades in {column}"
    side = _side_of_zero(gap)
    if side < 0:
        verdict = f"The grades in {column} rank the cases better than the model"
    elif side > 0:
        verdict = f"The model ranks the cases better than the grades in {column}"
    theirs, ours, count = (found[prefix + key]["value"] for key in ("auc", "model_auc", "images"))
    return (
        f"{verdict}: on the {count} graded {unit}, the grades have an AUC of {theirs:.3f} and the "
        f"model {ours:.3f}, a difference of {signed(gap, 3)}."
    )


def _of_deciding(found: Found, column: str) -> str:
    """The better ranking may still make the worse decisions."""
    said = []
    for key in ("sensitivity", "specificity"):
        gap = found[f"reader/{column}/{key}_difference"]
        if side := _side_of_zero(gap):
            said.append(f"a {'higher' if side > 0 else 'lower'} {key}, by {signed(gap, 3)}")
    return f"As each decides, the model has {', and '.join(said)}." if said else ""


def cautions(found: Found, subgroups: Sequence[Found]) -> list[str]:
    """Results against the model that a reader of the headline would otherwise not see."""
    said = []
    intercept = found.get("severe/calibration_intercept", found.get("calibration_intercept", {}))
    if side := _side_of_zero(intercept):
        said.append(
            f"Its risks are too {'low' if side > 0 else 'high'} in these cases: the calibration "
            f"intercept is {signed(intercept, 2)}, where 0 is ideal."
        )
    uncleared = [row for row in subgroups if row.get("severe/specificity") == 0]
    if uncleared and found["severe/specificity"]["value"]:
        names = some(f"{row['column']}: {row['value']}" for row in uncleared)
        said.append(f"In some subgroups it cleared none of the milder cases ({names}).")
    return said


def _side_of_zero(estimate: Found) -> int:
    """1 or -1 if its whole interval lies above or below, and else 0."""
    if not estimate or estimate["low"] is None:
        return 0
    return int(estimate["low"] > 0) - int(estimate["high"] < 0)


def _of_clearing(found: Found, column: str, labels: Labels) -> str:
    """What it would do to let the model overrule a reader, in either direction."""
    event = events.foremost(labels)
    flagged, passed = (
        Tally(*(found[f"reader/{column}/{side}/{key}"]["value"] for key in Tally._fields))
        for side in ("suspicious", "unsuspicious")
    )
    if not (event and flagged.severe + flagged.others):
        return ""
    verb = "clears" if labels.severe_classes else "does not flag"
    said = (
        f"Among the {flagged.severe + flagged.others} {cases(found)[1]} that {column} calls "
        f"suspicious, the model {verb} {flagged.severe_cleared} of the {flagged.severe} "
        f"{event.having}, and {flagged.others_cleared} of the {flagged.others} others."
    )
    if passed.severe + passed.others:
        said += (
            f" Among the remaining {passed.severe + passed.others}, it {verb} "
            f"{passed.severe_cleared} of the {passed.severe} {event.having}, and "
            f"{passed.others_cleared} of the {passed.others} others."
        )
    return said


def which_to_quote(test: Found, cv: Found) -> str:
    """For a report that has both."""
    (tested, unit), (crossed, _) = cases(test), cases(cv)
    if MAIN_RESULT not in cv:
        return f"Quote the {tested} test {unit} as the main result, and cross-validation beside it."
    return (
        f"The test split is small, with {tested} {unit}. Quote the cross-validation on the other "
        f"{crossed} as the main result, and the test split beside it. That holds unless you chose "
        "settings by their cross-validated figures, which then flatter the model."
    )


def signed(estimate: Found, digits: int) -> str:
    value, low, high = (estimate[key] for key in ("value", "low", "high"))
    interval = "" if low is None else f" ({low:+.{digits}f} to {high:+.{digits}f})"
    return f"{value:+.{digits}f}{interval}"


def percent(estimate: Found) -> str:
    if estimate["low"] is None:
        return f"{estimate['value']:.0%}"
    return f"{estimate['value']:.0%} ({estimate['low']:.0%} to {estimate['high']:.0%})"


def _number(estimate: Found) -> str:
    interval = "" if estimate["low"] is None else " ({low:.2f} to {high:.2f})".format(**estimate)
    return f"{estimate['value']:.2f}{interval}"


def _counted(found: Found, labels: Labels, prefix: str, units: str) -> list[str]:
    def count(key: str) -> int:
        return found[f"{prefix}severe/{key}"]["value"]

    severe = listed(labels.severe_classes, "or")
    sentences = [f"None of the {units} is {severe}, so it is unknown how many would be missed."]
    if count("count"):
        kind = _SEVERE_CASES[labels.kind][bool(prefix)].format(severe=severe, units=units)
        verb = "was" if count("missed_count") == 1 else "were"
        share = percent(found[f"{prefix}severe/missed"])
        sentences = [f"{count('missed_count')} of {count('count')} {kind} {verb} missed: {share}."]
    if count("others_count"):
        share = percent(found[f"{prefix}severe/specificity"])
        reviewed = found.get(f"{prefix}severe/review_count", {}).get("value")
        severe_too = f", and {reviewed} of the {count('count')} severe ones" if reviewed else ""
        sentences.append(
            f"Of the {count('others_count')} others, it cleared {count('others_cleared_count')}: "
            f"{share}. It sent {count('others_review_count')} of the {count('others_count')} to "
            f"review{severe_too}."
        )
    return sentences
