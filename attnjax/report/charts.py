"""The report's charts, inline as SVG, and as PDF and PNG files for a manuscript."""

import functools
import io
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator, PercentFormatter

from attnjax.data.images import pixel_size
from attnjax.decisions.thresholds import review_curve
from attnjax.evaluation import events
from attnjax.evaluation.results import Reader, Results
from attnjax.metrics import agreement, classification, clinical, small_samples
from attnjax.report import sizing
from attnjax.runtime import storage

# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
_STYLE = {
    "axes.prop_cycle": f"cycler(color={_COLOURS})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.autolayout": False,
    "font.size": 10,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",  # Text stays text, in any script that the browser has.
    "svg.hashsalt": "attnjax",  # The same results give the same bytes.
    "text.parse_math": False,  # A class may be named $x$.
}
_UNIT = (-0.02, 1.02)
_WIDEST_ROW_OF_NAMES = 24  # In characters. Longer ones are slanted.
_MOST_BINS = 10
_FEWEST_IN_A_BIN = 25


class Curve(NamedTuple):
    name: str
    key: str  # Of its AUC in the metrics.
    true: np.ndarray  # This and the next are the positives at every threshold.
    false: np.ndarray


def draw_charts(results: Results, folder: Path) -> dict[str, str]:
    """Saves each chart that applies, and returns its SVG by name."""
    charts: dict[str, Callable[[Axes, Results], None]] = {
        "reliability": _calibration if events.calibrated(results.labels) else _reliability
    }
    if not results.labels.findings:
        charts |= {"confusion": _confusion, "review": _review}
    if events.foremost(results.labels):
        charts["decision_curve"] = _decision_curve
    if results.adapted and len(results.adapted.curve) > 1:
        charts["labels_needed"] = _labels_needed
    if sizing.curve_metric(results.cv, results.labels):
        charts["learning_curve"] = _learning_curve
    if any(_curves(results)):
        charts |= {"roc": _roc, "precision_recall": _precision_recall}
    if agreement.diameters(results.sizes):
        charts["bland_altman"] = _bland_altman
    if results.metrics["severe/auc"]["value"] is not None:
        charts["rule_out"] = _rule_out
    for number, reader in enumerate(results.readers, start=1):
        if reader.positive.any() and not reader.positive.all():
            charts[f"reader_{number}"] = functools.partial(_against_reader, reader=reader)
    if results.history:
        charts["training_loss"] = _losses
        if "val/accuracy" in results.history[0]:
            charts["training_validation"] = _validation
    inline = {}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        for name, draw in charts.items():
            figure = Figure(figsize=(3.7, 3.4))
            draw(figure.subplots(), results)
            if results.synthetic:
                figure.suptitle("Synthetic data", x=0.98, ha="right", fontsize=8, color="#666")
            # Once. A figure with an engine of its own is drawn twice for each format.
            ConstrainedLayoutEngine().execute(figure)
            svg = io.StringIO()
            figure.savefig(
                svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
            with storage.whole(folder / f"{name}.pdf") as partial:
                figure.savefig(partial, metadata={"CreationDate": None})
            with storage.whole(folder / f"{name}.png") as partial:
                figure.savefig(partial, dpi=300, pil_kwargs={"compress_level": 1})
            inline[name] = re.sub(
                r' xmlns(:\w+)?="[^"]+"', "", svg.getvalue()[svg.getvalue().index("<svg") :]
            )
    return inline


def _curves(results: Results) -> Iterator[Curve]:
    labels = results.labels
    truth = results.truth
    probabilities = results.decisions.probabilities

    def of_event(event: events.Event | None, key: str) -> list[Any]:
        if not event:
            return []
        return [(event.name, key, event.holds[truth], event.risk(probabilities))]

    sides = of_event(events.detected(labels), "finding_auc") if labels.negative_classes else []
    if labels.findings:
        each = zip(results.answers.T, probabilities.T[labels.is_finding], strict=True)
        for name, (answers, scores) in zip(labels.findings, each, strict=True):
            sides.append((name, f"auc/{name}", answers[answers >= 0] == 1, scores[answers >= 0]))
    elif len(labels.classes) == 2:  # The other class's curve is only its mirror image.
        sides = of_event(events.foremost(labels), "auc")
    elif labels.kind == "grades":
        sides = []
        for cut, name in enumerate(labels.classes[1:], start=1):
            scores = probabilities[:, cut:].sum(axis=1)
            sides.append((f"{name} or worse", f"auc/at_least/{name}", truth >= cut, scores))
    else:
        if len(labels.severe_classes) > 1:
            scores = labels.severe_score(probabilities)
            sides.append(("severe", "severe/auc", labels.is_severe[truth], scores))
        for place, name in enumerate(labels.classes):
            if (name,) != labels.negative_classes:  # That is the mirror image of any finding.
                sides.append((name, f"auc/{name}", truth == place, probabilities[:, place]))
    for name, key, positive, scores in sides:
        if positive.any() and not positive.all():
            ones = np.ones((1, len(scores)))
            _, (true,), (false,) = classification.operating_points(positive, scores, ones)
            yield Curve(name, key, true, false)


def _roc(axes: Axes, results: Results) -> None:
    axes.plot([0, 1], [0, 1], ":", color="grey")
    curves = list(_curves(results))
    for name, key, true, false in curves:
        auc = results.metrics[key]
        label = f"{_short(name, 16)}, AUC {auc['value']:.3f}"
        if len(curves) == 1 and auc["low"] is not None:
            label += "\n({low:.3f} to {high:.3f})".format(**auc)
        axes.plot(false / false[-1], true / true[-1], label=label)
    sensitivity, specificity = (
        results.metrics[key]["value"] for key in ("sensitivity", "specificity")
    )
    event = events.detected(results.labels)
    if event and sensitivity is not None and specificity is not None:
        label = "Decisions" if len(curves) == 1 else f"Decisions, {_short(event.name, 16)}"
        axes.plot(1 - specificity, sensitivity, "o", color="black", label=label, clip_on=False)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=_UNIT, ylim=_UNIT)
    _legend(axes, "lower right")


def _rule_out(axes: Axes, results: Results) -> None:
    """Those that the model cleared come first, since more than their score decided that."""
    labels = results.labels
    made = results.decisions
    urgency = labels.severe_score(made.probabilities) + 2.0 * ~made.cleared(labels)
    found, others = _shares(labels.is_severe[results.truth], urgency)
    axes.plot(1 - others, 1 - found)
    point: Any = (results.metrics[f"severe/{key}"]["value"] for key in ("specificity", "missed"))
    axes.plot(*point, "o", color="black", label="Decisions", clip_on=False)
    if results.tolerated_miss:
        axes.axhline(results.tolerated_miss, linestyle=":", color="grey", label="Tolerated")
    axes.set(xlabel="Others cleared", ylabel="Severe cases missed", xlim=_UNIT, ylim=_UNIT)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left")


def _against_reader(axes: Axes, results: Results, reader: Reader) -> None:
    axes.plot([0, 1], [0, 1], ":", color="grey")
    curves = ("Model", "model_auc", reader.scores, "-"), (reader.column, "auc", reader.ranks, ".-")
    for name, key, scores, style in curves:
        auc = results.metrics[f"reader/{reader.column}/{key}"]["value"]
        axes.plot(
            *_shares(reader.positive, scores)[::-1], style, label=f"{_short(name)}, AUC {auc:.3f}"
        )
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=_UNIT, ylim=_UNIT)
    axes.legend(loc="lower right")


def _shares(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the positives and of the others: those at or above each threshold."""
    _, (true,), (false,) = classification.operating_points(
        positive, scores, np.ones((1, len(scores)))
    )
    return true / true[-1], false / false[-1]


def _precision_recall(axes: Axes, results: Results) -> None:
    for name, _, true, false in _curves(results):
        precision = true[1:] / (true + false)[1:]
        axes.step(true / true[-1], np.r_[precision[0], precision], label=_short(name))
    axes.set(xlabel="Recall", ylabel="Precision", xlim=_UNIT, ylim=_UNIT)
    _legend(axes, "lower left")


def _calibration(axes: Axes, results: Results) -> None:
    """The cases fall into bins of equal size, by their risk."""
    event = events.calibrated(results.labels)
    assert event is not None
    risks = event.risk(results.decisions.probabilities)
    occurs = event.holds[results.truth].astype(float)
    count = int(np.clip(len(risks) // _FEWEST_IN_A_BIN, min(3, len(risks)), _MOST_BINS))
    bins = np.array_split(np.argsort(risks, kind="stable"), count)
    predicted, observed = (np.array([each[b].mean() for b in bins]) for each in (risks, occurs))
    bounds = np.transpose([small_samples.proportion(occurs[b], results.groups[b]) for b in bins])
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.errorbar(predicted, observed, abs(bounds - observed[None]), fmt="o-", markersize=4, lw=1)
    slope, intercept = (results.metrics[event.prefix + key]["value"] for key in clinical.KEYS)
    if slope is not None and intercept is not None:
        axes.text(0.98, 0.03, f"Slope {slope:.2f}\nIntercept {intercept:z.2f}", ha="right", size=9)
    name = _short(event.name, 18)
    axes.set(xlabel=f"Predicted risk of {name}", ylabel="Observed risk", xlim=_UNIT, ylim=_UNIT)


def _reliability(axes: Axes, results: Results) -> None:
    """Of the likeliest class or, for several findings, of each one's likelier answer."""
    probabilities = results.decisions.probabilities
    truth = results.answers
    if results.labels.findings:
        yes = probabilities[:, results.labels.is_finding][truth >= 0]
        probabilities = np.c_[1 - yes, yes]
        truth = truth[truth >= 0]
    bins = classification.confidence_bins(probabilities)
    bins = bins[:, bins.any(axis=0)]
    counts = bins.sum(axis=0)
    confidence = probabilities.max(axis=1) @ bins / counts
    accuracy = (probabilities.argmax(axis=1) == truth) @ bins / counts
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(confidence, accuracy, linewidth=1)
    axes.scatter(confidence, accuracy, s=10 + 190 * counts / counts.sum(), clip_on=False)
    axes.set(xlabel="Confidence", ylabel="Share that is right", xlim=_UNIT, ylim=_UNIT)


def _review(axes: Axes, results: Results) -> None:
    """The model's own reviews come first, and within each side the least confident."""
    made = results.decisions
    confidence = made.probabilities[np.arange(len(made.candidate)), made.candidate]
    standing = confidence + 2.0 * (made.decision >= 0)
    _, sent, errors = review_curve(made.candidate != results.truth, standing)
    axes.plot(sent, errors)
    share, error = (results.metrics[key]["value"] for key in ("review", "decision_error"))
    if share is not None and error is not None:
        axes.plot(share, error, "o", color="black", label="Decisions", clip_on=False)
        axes.legend(loc="upper right")
    axes.set(xlabel="Share sent to review", ylabel="Error in the rest", xlim=_UNIT, ylim=(0, None))


def _decision_curve(axes: Axes, results: Results) -> None:
    event = events.foremost(results.labels)
    assert event is not None
    occurs = event.holds[results.truth]
    risks = event.risk(results.decisions.probabilities)
    thresholds = np.linspace(0.01, 0.99, 99)
    for name, acted in (("Model", risks), ("Act on all", risks + 1), ("Act on none", risks - 1)):
        axes.plot(thresholds, clinical.net_benefit(occurs, acted, thresholds), label=name)
    top = max(occurs.mean(), 0.05)
    axes.set(ylabel="Net benefit", ylim=(-top / 10, 1.05 * top))
    axes.set_xlabel(f"Threshold risk of {_short(event.name, 18)}")
    axes.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1, handlelength=1
    )


def _bland_altman(axes: Axes, results: Results) -> None:
    paired = agreement.diameters(results.sizes)
    assert paired is not None
    found, true, unit = paired
    bias, low, high = (results.metrics[f"{key}_{unit}"]["value"] or 0 for key in agreement.KEYS)
    axes.scatter((found + true) / 2, found - true, s=12, alpha=0.6, linewidths=0)
    axes.axhline(bias, color="black", linewidth=1, label=f"Bias {bias:+.1f}")
    for limit, label in ((low, f"Limits {low:+.1f} to {high:+.1f}"), (high, None)):
        axes.axhline(limit, color="black", linewidth=1, linestyle="--", label=label)
    words = pixel_size.unit_in_words(unit, results.sizes["true_at_detector"][np.isfinite(true)])
    axes.set(xlabel=f"Mean of the two diameters, {words}", ylabel=f"Model less truth, {unit}")
    axes.legend(
        loc="lower center", bbox_to_anchor=(0.45, 1), ncols=2, columnspacing=1, handlelength=1.2
    )


def _learning_curve(axes: Axes, results: Results) -> None:
    metric = sizing.curve_metric(results.cv, results.labels)
    assert metric is not None
    key, title = metric
    rows = sizing.curve_rows(results.cv)
    groups, values, *bounds = (
        np.array([row[name] for row in rows], float)
        for name in ("groups", key, f"{key}_low", f"{key}_high")
    )
    axes.errorbar(groups, values, abs(bounds - values[None]), fmt="o-", capsize=3)
    axes.set_xticks(groups)
    axes.set(xlabel="Training groups of a fold's model", ylabel=f"Out-of-fold {_short(title, 26)}")
    axes.set_xlim(0, 1.1 * groups.max())


def _labels_needed(axes: Axes, results: Results) -> None:
    assert results.adapted is not None
    axes.plot(*zip(*results.adapted.curve.items(), strict=True), ".-")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=6))
    axes.set(xlabel="Labelled images used", ylabel="Accuracy out of fold")


def _confusion(axes: Axes, results: Results) -> None:
    labels = results.labels
    predicted = labels.predicted(results.decisions.probabilities)
    counts = classification.confusion_matrix(results.truth, predicted, len(labels.classes))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    names = [_short(name, 14) for name in results.labels.classes]
    font = min(10, 70 / len(counts))
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts if len(counts) <= 20 else counts[:0]):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(
            column + 0.5,
            row + 0.5,
            str(count),
            ha="center",
            va="center",
            color=colour,
            fontsize=font,
        )
    centres = np.arange(len(names)) + 0.5
    axes.set_xticks(centres, names, fontsize=font)
    if len(names) * max(map(len, names)) > _WIDEST_ROW_OF_NAMES:
        for name in axes.get_xticklabels():
            name.set(rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(centres, names, fontsize=font)
    axes.set(xlabel="Predicted", ylabel="Label", ylim=(len(names), 0))


def _losses(axes: Axes, results: Results) -> None:
    series = {
        "train/classification": "Training, summed over branches",
        "train/localization": "Training, localisation",
        "val/loss": "Validation",
    }
    _by_epoch(axes, results, series, "Loss")


def _validation(axes: Axes, results: Results) -> None:
    _by_epoch(axes, results, {"val/accuracy": "Accuracy", "val/auc": "ROC AUC"}, "Validation score")


def _by_epoch(axes: Axes, results: Results, series: dict[str, str], title: str) -> None:
    for key, name in series.items():
        values = np.array([row.get(key) for row in results.history], float)
        if np.isfinite(values).any():
            axes.plot(np.arange(1, len(values) + 1), values, ".-", label=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Epoch", ylabel=title)
    axes.legend()


def _legend(axes: Axes, corner: str) -> None:
    if len(axes.lines) <= 9:  # More would hide the curves and repeat their colours.
        axes.legend(loc=corner)  # type: ignore[call-overload]


def _short(name: str, most: int = 24) -> str:
    name = name.lstrip("_").encode(errors="replace").decode()
    return name if len(name) <= most else f"{name[: most - 1]}…"
