"""What a journal asks for in words: the methods, and a card that describes the model."""

import attnjax
from attnjax.errors import listed
from attnjax.evaluation.results import Results
from attnjax.report import headlines, methods, paper_tables, tables


def methods_page(results: Results) -> str:
    return "\n\n".join(["# Methods", *_methods(results, "##")]) + "\n"


def _methods(results: Results, level: str) -> list[str]:
    sections = methods.sections(results).items()
    return [f"{level} {title}\n\n{tables.as_text(text)}" for title, text in sections]


def model_card(results: Results) -> str:
    labels = results.labels
    text = tables.as_text
    kind = "synthetic " * results.synthetic
    metrics = results.metrics
    purpose = headlines.purpose(labels, f"{kind}{results.unit}")
    if labels.severe_classes:
        purpose += (
            f" It is meant to rule out {listed(labels.severe_classes)}. Where it cannot, it names "
            "that class or sends the image to a person for review."
        )
    figures = [*headlines.headline(metrics, labels), *headlines.against_readers(metrics, labels)]
    if results.cv_beside:
        figures.append(headlines.which_to_quote(metrics, results.cv))
    limits = [
        "It is research software, and not a medical device. It must not decide a patient's care.",
        "The figures hold for images like those that it was scored on. Test it at each new site.",
        "It knows no other condition than those that are named above.",
        *(["Its outlines are rough, since they are cut from its attention map."] * results.rough),
        *(
            f"The threshold for ruling out was {r}."
            for r in [metrics["rule_out"].get("reason")]
            if r
        ),
        *headlines.cautions(metrics, results.subgroups),
        *(notice.message for notice in results.notices if notice.severity != "info"),
    ]
    licences = (
        f"The code of attnjax is under the MIT licence. {results.licence} The terms of the "
        "training images may bind the model too."
    )
    data = paper_tables.of_scored(results)
    scores = paper_tables.main_results(results)
    parts = [
        f"# Model card\n\nWritten by attnjax {attnjax.__version__}.",
        f"## Purpose\n\n{text(purpose)}",
        "## Data and method",
        *_methods(results, "###"),
        tables.markdown(*data),
        f"## Figures\n\n{text(' '.join(figures))}\n\n{tables.markdown(*scores)}",
        "## Limits\n\n" + "\n".join(f"- {text(limit)}" for limit in limits),
        f"## Licences\n\n{text(licences)}\n",
    ]
    return "\n\n".join(parts)
