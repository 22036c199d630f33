"""The methods: what was measured, and how sure that is."""

from attnjax.errors import listed
from attnjax.evaluation import events
from attnjax.evaluation.results import Reader, Results
from attnjax.report import sizing

_PAIRED = (
    "Differences from a reader's sensitivity and specificity combine the two intervals and their "
    "correlation (Newcombe). "
)


def measures(results: Results) -> str:
    labels = results.labels
    said = []
    if severe := events.severe(labels):
        said.append(
            f"For {severe.name}, a case counted as positive unless it was cleared, so a review "
            "counted as positive."
        )
    if labels.negative_classes and not labels.findings:
        said.append("For any finding, a case counted as positive from the threshold on.")
    if labels.kind == "classes":
        said.append("Accuracy and recall went by the likeliest class.")
    if labels.kind == "grades":
        said.append("Kappa was weighted quadratically, by the grades' places on the scale.")
    if event := events.foremost(labels):
        said.append(
            f"The probability of {event.name} was assessed by the area under the ROC curve (AUC), "
            "by the slope and the intercept (at a slope of 1) of a logistic regression on its "
            "logit, and by a decision curve."
        )
    if results.unit == "exams":
        said.append("The unit of analysis was the exam.")
    if 0 < results.scored.patients < results.scored.cases:
        said.append(
            f"Results by patient or video give each one answer, from all their {results.unit}, "
            f"against {'all their findings' if labels.findings else 'their most severe label'}."
        )
    if "prevalence" in results.metrics and labels.can_clear:
        share = 100 * (results.metrics["prevalence"]["value"] or 0)
        said.append(f"Predictive values at a prevalence of {share:.3g}% follow from Bayes's rule.")
    return " ".join(said)


def readers(results: Results) -> str:
    return " ".join(_reader(reader, results) for reader in results.readers)


def _reader(reader: Reader, results: Results) -> str:
    said = (
        f"The grades in {reader.column} were compared with the model on the {len(reader.rows)} "
        f"scored {results.unit} that had one, with paired intervals for the differences. "
        f"{cut(reader)}"
    )
    if count := results.metrics[f"reader/{reader.column}/incomplete"]["value"]:
        said += f" Incomplete readings (category 0) were left out: {count}."
    return said


def cut(reader: Reader) -> str:
    if reader.cut >= len(reader.order):
        return "No grade was high enough to count as suspicious."
    chosen = "; this cut was chosen on the same cases by Youden's index, which favours the reader"
    return (
        f"A grade of {reader.order[reader.cut]} or above counted as suspicious"
        f"{'' if reader.is_usual_cut else chosen}."
    )


def further(results: Results) -> str:
    said = []
    if "difference/accuracy" in results.metrics:
        other = "The model before adapting" if results.adapted else "Another model"
        said.append(f"{other} was compared on the same cases, by paired differences.")
    if columns := list(dict.fromkeys(row["column"] for row in results.subgroups)):
        said.append(f"Results were also tabulated by {listed(columns)}.")
    if sizing.curve_metric(results.cv, results.labels):
        mixed = ", in folds that were dealt at random" * bool(results.fields.get("data.fold_by"))
        said.append(
            "For the learning curve, each fold's regressions were solved again on a random "
            f"quarter and half of its training groups{mixed}. Its locator was kept, so the "
            "curve may understate what more cases add."
        )
    return " ".join(said)


def intervals(results: Results) -> str:
    combined = "balanced accuracy" if not results.labels.findings else ""
    if "prevalence" in results.metrics and results.labels.can_clear:
        combined = listed(filter(None, [combined, "predictive values at a prevalence"]))
    said = (
        "All intervals are 95%. Those of proportions (Clopper–Pearson) and of AUCs (Newcombe) use "
        "an effective sample size that allows for the groups. "
        + f"Those of {combined} combine their parts' (Zou and Donner). " * bool(combined)
        + _PAIRED * bool(results.readers)
        + "All others come from 1,000 bootstrap resamples of groups, widened as Student's t is. "
        "None was adjusted for multiple comparisons."
    )
    if results.cv or results.has_notice("out_of_fold"):
        said += (
            " Out-of-fold intervals take the predictions as given, and so leave out how a new fit "
            "or other folds would vary."
        )
    return said
