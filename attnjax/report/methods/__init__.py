"""The methods for a manuscript, from the same values as the results."""

from attnjax.evaluation.results import Results
from attnjax.report.methods import analysis, data, decisions, model

_SECTIONS = {
    "Data": (data.cohorts, data.design, data.grouping, data.exclusions, data.missing_inputs),
    "Model": (
        model.preprocessing,
        model.network,
        model.exams,
        model.training,
        model.balance,
        model.question,
        model.columns,
        model.outlines,
        model.adaptations,
    ),
    "Decisions": (decisions.calibration, decisions.rule_out, decisions.reviews, decisions.of_folds),
    "Analysis": (analysis.measures, analysis.readers, analysis.further, analysis.intervals),
}


def sections(results: Results) -> dict[str, str]:
    """A paragraph under each heading that has anything to say."""
    texts = {
        title: " ".join(filter(None, (part(results) for part in parts)))
        for title, parts in _SECTIONS.items()
    }
    return {title: text for title, text in texts.items() if text}
