"""The items of two reporting guidelines: what a run can answer, and what only its authors can.

The numbers are those of CLAIM's 2024 update (Tejani et al., doi 10.1148/ryai.240300) and of
TRIPOD+AI (Collins et al., doi 10.1136/bmj-2023-078378). The wording is ours.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from attnjax.errors import listed
from attnjax.evaluation.results import Results
from attnjax.report import headlines, paper_tables, sizing, tables
from attnjax.report.methods import analysis, data, decisions, model
from attnjax.report.tables import Table

INTRODUCTION = (
    "The numbers are those of CLAIM 2024 and of TRIPOD+AI, and the wording is attnjax's own. An "
    "answer gives what this run knows, which may be only a part of what the item asks. Fill in the "
    "journal's copy of each list from it."
)


class Item(NamedTuple):
    claim: str
    tripod: str
    topic: str
    answer: str  # Or, with no place, what the authors have to say.
    places: tuple[str, ...] = ()  # Sections of the report, tables and files.


_FOR_AUTHORS = (
    Item("1, 2", "1, 2", "Title and abstract", "Name the method, the patients and the outcome."),
    Item("3", "3a, 3b, 3c", "Background", "The clinical need, the users, and known inequalities."),
    Item("4, 6", "4", "Aims", "What the study set out to show."),
    Item("5", "", "Design", "Whether the data was gathered before or after the study was planned."),
    Item("7", "5a, 5b, 6a", "Sources", "The centres, their setting, and the dates."),
    Item("8, 10", "6b", "Eligibility", "Who was included, and who chose the images and how."),
    Item("", "6c", "Treatments", "Any that the patients had, if they matter."),
    Item("11", "", "De-identification", "How names were taken out of the files and the pixels."),
    Item("13", "9a, 9b, 9c", "Acquisition", "The scanners, and how each input came about."),
    Item("14, 15", "8a", "Reference standard", "What each label rests on, and why."),
    Item("16, 17, 18", "8b, 8c", "Labellers", "Who they were, what they saw, and how they agreed."),
    Item("21", "10", "Planned size", "Why the study has this many cases."),
    Item("26", "", "Choices outside the run", "Other settings that were tried, and on which data."),
    Item("30", "", "Robustness", "Any test with altered images or other settings."),
    Item("", "14", "Fairness", "Anything that was done to make the model fair. attnjax does none."),
    Item("", "17, 19", "Ethics", "The approval, the consent, and any part that patients took."),
    Item("34, 42", "18c, 18d", "Protocol", "Where it is, and any registration."),
    Item("40, 41", "25, 26, 27b, 27c", "Discussion", "Meaning, limits, users and next steps."),
    Item("43", "18e, 18f", "Availability", "Whether others can get the data, the model and code."),
    Item("44", "18a, 18b", "Funding", "The funders, their part, and conflicts of interest."),
)


def checklist(
    results: Results, numbered: Collection[str], charts: Collection[str], versions: str
) -> dict[str, Table]:
    """By caption. `numbered` are the names of the paper's tables, in their order."""
    places = {name: f"Table {number}" for number, name in enumerate(numbered, start=1)}
    places |= {name: f"figures/{name}.png" for name in charts}
    items = [
        *_FOR_AUTHORS,
        *_of_data(results, places),
        *_of_model(results, versions),
        *_of_results(results, places),
    ]
    items.sort(key=_place_in_the_lists)
    header = ["CLAIM", "TRIPOD+AI", "Item"]
    answered = [[*item[:4], "; ".join(item.places)] for item in items if item.places]
    left = [list(item[:4]) for item in items if not item.places]
    return {
        "What the run answers": [[*header, "Answer", "Where"], *answered],
        "What only the authors can answer": [[*header, "What to say"], *left],
    }


def markdown(parts: Mapping[str, Table]) -> str:
    pages = (tables.markdown(f"## {title}", table) for title, table in parts.items())
    return "\n\n".join(["# Checklist", INTRODUCTION, *pages]) + "\n"


def _place_in_the_lists(item: Item) -> list[float]:
    """By its first number in CLAIM. Those that only TRIPOD+AI has come last."""
    firsts = (re.match(r"\d+", numbers) for numbers in (item.claim, item.tripod))
    return [int(first[0]) if first else math.inf for first in firsts]


def _among(places: Mapping[str, str], *names: str) -> tuple[str, ...]:
    """Of the tables and charts whose names start so, those that the report has."""
    return tuple(place for name in names for key, place in places.items() if key.startswith(name))


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _of_data(results: Results, places: Mapping[str, str]) -> Iterator[Item]:
    in_data = ("Methods: Data",)
    audit = "The audit looked for unreadable files, copies and labels that conflict."
    prepared = _joined(model.preprocessing(results), audit)
    yield Item("9", "7", "Preparing the images", prepared, ("Methods: Model", "The data"))
    unknown = (notice.message for notice in results.notices if notice.kind == "unknown_findings")
    missing = _joined(*unknown, "The model reads no clinical input.")
    where: tuple[str, ...] = ("The data",)
    if results.inputs:
        missing = _joined(data.missing_inputs(results), model.columns(results))
        where = (*in_data, "Methods: Model")
    yield Item("12", "11", "Missing data", missing, where)
    yield Item("19, 32", "12a", "Use of the data", data.design(results), in_data)
    yield Item("20", "", "What was kept apart", data.grouping(results), in_data)
    flow = _joined(data.cohorts(results), data.exclusions(results))
    yield Item("35", "20a, 21", "Numbers of cases", flow, (*in_data, "The data"))
    yield Item("35", "20a", "Flow", "Who was screened or excluded before the data was gathered.")
    has_columns = any(":" in row[0] or "median" in row[0] for row in results.scored.characteristics)
    if has_columns:
        said = "Columns are tabulated by outcome. Add age and sex if they are not among them."
        yield Item("36", "20b", "Who the cases are", said, _among(places, "scored", "development"))
    else:
        yield Item("36", "20b", "Who the cases are", "Give age and sex: the tables have no column.")
    if "development" in places:
        said = "The scored data and the data that was fitted on have a table each."
        yield Item("", "20c", "The two cohorts", said, _among(places, "scored", "development"))
    elif results.split != "cv":
        yield Item("", "20c", "The two cohorts", "How the training data compares with this data.")
    tripod = "16, 20c" if results.split == "cv" else "16"
    yield Item("", tripod, "Differences", _differences(results))
    needs = sizing.sentences(results.quoted, results.cv, results.labels)
    if needs:
        yield Item("21", "10", "Whether it is enough", _joined(*needs), ("Do I need more cases?",))


def _differences(results: Results) -> str:
    if results.split == "cv" and not results.fields.get("data.fold_by"):
        return "That the same cohort served for development and, out of fold, for evaluation."
    return "How the scored cases differ in setting, eligibility or reference standard."


def _of_model(results: Results, versions: str) -> Iterator[Item]:
    in_model = ("Methods: Model",)
    built = _joined(model.network(results), model.exams(results))
    yield Item("22, 24", "12c", "The model and its first weights", built, in_model)
    software = f"The report was made with {versions}."
    yield Item("23", "", "Software", software, ("Settings and versions",))
    if fitted := _joined(model.training(results), model.question(results)):
        # A solved model is a stack, which is an ensemble.
        claim = "25, 26, 27" if results.architecture.members else "25, 26"
        yield Item(claim, "12b, 12c", "Fitting", fitted, in_model)
    else:
        yield Item("25", "12b", "Fitting", "How it was trained: the model came without its config.")
    if not (fitted and results.architecture.members):
        yield Item("27", "", "Ensembles", "Whether several trained models were combined.")
    if balance := model.balance(results):
        yield Item("", "13", "Unequal classes", balance, in_model)
    else:
        yield Item("", "13", "Unequal classes", "Whether classes were weighted or resampled.")
    kind = "finding" if results.labels.findings else "class"
    output = _joined(
        f"The model gives a probability for each {kind}, and a decision.",
        decisions.calibration(results),
        decisions.rule_out(results),
        decisions.of_folds(results),
    )
    has_section = decisions.calibration(results) or decisions.reviews(results)
    where = ("Methods: Decisions",) if has_section else ("What would acting on it do?",)
    yield Item("", "15", "Output and thresholds", output, where)
    if reviews := decisions.reviews(results):
        yield Item("", "27a", "Inputs that it cannot judge", reviews, where)
    else:
        yield Item("", "27a", "Inputs that it cannot judge", "What a user should do with them.")
    said = "The run's folder model/ holds the final model, and attnjax predict applies it."
    yield Item("", "12g, 22", "Using the model", said, ("model-card.md",))
    if results.adaptations:
        yield Item("", "12f, 24", "Updating", model.adaptations(results), in_model)
    else:
        yield Item("", "12f, 24", "Updating", "Any adapting. This model had none.")


def _of_results(results: Results, places: Mapping[str, str]) -> Iterator[Item]:
    in_analysis = ("Methods: Analysis",)
    metrics = results.metrics
    measured = _joined(analysis.measures(results), analysis.readers(results))
    yield Item("28", "12e", "Measures", measured or "The table names them.", in_analysis)
    yield Item("29", "", "Uncertainty", analysis.intervals(results), in_analysis)
    found = _joined(
        f"For {paper_tables.scored(results)}:",
        *headlines.headline(metrics, results.labels),
        *(headlines.of_ranking(metrics, reader.column) for reader in results.readers),
    )
    shown = _among(places, "results", "findings", "reader/", "roc", "reliability", "decision_curve")
    yield Item("37, 38", "23a", "Performance", found, shown)
    if columns := list(dict.fromkeys(row["column"] for row in results.subgroups)):
        said = f"Results are given by {listed(columns)}. No test for a difference was made."
        yield Item("", "23a", "Subgroups", said, _among(places, "subgroups"))
    else:
        yield Item("", "23a", "Subgroups", "None is reported. Evaluate with --by for a table.")
    if results.cv and results.fields.get("data.fold_by"):
        where = "Methods: Data", "Cross-validation"
        yield Item("", "12d, 23b", "Between centres", data.cross_validation(results), where)
    else:
        said = "Whether there are several, and how they differ. --by or data.fold_by can show it."
        yield Item("", "12d, 23b", "Between centres", said)
    if results.is_outside:
        said = f"The model was scored on {paper_tables.scored(results)}."
        yield Item("33", "", "Other data", said, ("Methods: Data", *_among(places, "results")))
        yield Item("33", "", "External testing", "Whether that data is from another institution.")
    else:
        yield Item("33", "", "External testing", "This report has none. Add one, or say why not.")
    pointing = metrics["pointing"]
    said = "Each answer has a map of where the model looked, which no box or mask could check."
    if pointing["value"] is not None:
        said = f"The model's map peaks on a marked lesion in {headlines.percent(pointing)}."
    yield Item("31", "", "Explanations", said, ("Does it look at the lesion?",))
    said = "confusion.csv counts the errors of the likeliest class, and not those of the decision."
    said += " The report shows examples." if results.cases else " A private report shows some."
    shown = "confusion.csv", *_among(places, "confusion", "grades/")
    yield Item("39", "", "Failures", said, (*shown, "Cases") if results.cases else shown)
