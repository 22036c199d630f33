"""Self-contained HTML pages. Jinja escapes everything but the charts, which Matplotlib escapes."""

import importlib.metadata
import platform
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

import attnjax
from attnjax.config.applicability import TRAINING_ONLY
from attnjax.data import findings
from attnjax.errors import listed
from attnjax.evaluation.results import Case, OutlineCase, Results, Suspect
from attnjax.report import (
    captions,
    checklist,
    headlines,
    manuscript,
    methods,
    paper_tables,
    pictures,
    sizing,
    tables,
    titles,
)
from attnjax.runtime import storage

# These may hold paths, or the names of files and people.
_PRIVATE = (
    "name",
    "data.path",
    "data.columns",
    "data.fold_by",
    "data.group_pattern",
    "data.split_files",
    "model.weights",
)


def write_page(template: str, file: Path, **context: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(data_uri=pictures.data_uri, listed=listed)
    scale = pictures.heat(np.linspace(0, 1, 9)[None], (9, 1))
    colours = ", ".join("#" + bytes(colour).hex() for colour in np.asarray(scale)[0])
    html = environment.get_template(template).render(colours=colours, **context)
    storage.write_bytes(file, html.encode(errors="backslashreplace"))


def write_report(results: Results, drawn: Callable[[], Mapping[str, str]], out: Path) -> None:
    """`drawn` waits for the result of `draw_charts`."""
    labels = results.labels
    figures = out / "figures"
    storage.make_folder(figures)
    for stale in figures.glob("case-*.png"):
        stale.unlink()
    cases = [(case, _views(case)) for case in results.cases]
    for number, (case, views) in enumerate(cases, start=1):
        pictures.save(pictures.sheet(views, 4), figures / f"case-{number:02}-{case.kind}.png")
    if cases:
        pictures.save(_attention_sheet(results), out / "attention.png")
    outlined = [(case, _both_outlines(case)) for case in results.outline_cases]
    if outlined:
        tiles = [(picture, f"{case.kind}: Dice {case.dice:.2f}") for case, picture in outlined]
        pictures.save(pictures.sheet(tiles, len(tiles) // 3), figures / "case-outlines.png")
    suspects = results.folding.suspects or []
    charts = drawn()
    captioned = {name: text for name, text in captions.captions(results).items() if name in charts}
    numbered = paper_tables.all_tables(results)
    versions = _versions()
    answers = checklist.checklist(results, numbered, charts, versions)
    _write_for_a_manuscript(results, numbered, captioned, answers, out)
    named = titles.of(labels)
    folds = results.folding.folds if results.cv else 0
    hidden = ("real.", "synthetic.")
    unread = _unread(results) if results.fields else set()
    write_page(
        "report.html",
        out / "report.html",
        results=results,
        count=len(results.truth),
        metrics=results.metrics,
        titles={key: named[key] for key in titles.listed_keys(labels)},
        has_milder_findings=titles.has_milder_findings(labels),
        purpose=headlines.purpose(labels, results.unit),
        by_finding=headlines.by_finding(results.metrics, labels),
        all_titles=named,
        headline=[
            *headlines.headline(results.metrics, results.labels),
            *headlines.against_readers(results.metrics, labels),
            *headlines.cautions(results.metrics, results.subgroups),
        ],
        cv_headline=_out_of_fold(results),
        quote=headlines.which_to_quote(results.metrics, results.cv) if results.cv_beside else "",
        needs=sizing.sentences(results.quoted, results.cv, labels, folds),
        numbered=numbered,
        compared=titles.COMPARED,
        methods=methods.sections(results),
        checklist=answers,
        about_checklist=checklist.INTRODUCTION,
        captions=captioned,
        branches=sorted(
            {key.split("/")[1] for key in results.metrics if key.startswith("branch/")},
            reverse=True,
        ),
        charts=charts,
        cases=cases,
        outlined=outlined,
        rough=titles.ROUGH,
        suspects=[(s, pictures.marked(_tile(s), s.record, s.mask)) for s in suspects],
        settings={
            k: v
            for k, v in results.fields.items()
            if not k.startswith(hidden)
            and k not in unread
            and not (results.shareable and k in _PRIVATE)
        },
        versions=versions,
    )


def _unread(results: Results) -> set[str]:
    """Settings that had no effect, and would seem to contradict the methods."""
    fields = results.fields
    shape = results.architecture
    unread = set(TRAINING_ONLY if shape.is_solved else ())
    if shape.is_solved and not shape.mirror:
        unread.add("data.flips")
    if fields["data.folds"] == 1:
        unread |= {"data.folds", "data.fold"}
    if not fields["data.test_fraction"]:
        unread.add("data.val_fraction")
    return unread


def _versions() -> str:
    versions = {"attnjax": attnjax.__version__, "Python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in ("jax", "flax", "numpy")}
    return listed(f"{name} {version}" for name, version in versions.items())


def _out_of_fold(results: Results) -> list[str]:
    """The headline of cross-validation, if that is the main result beside a small test split."""
    if not (results.cv_beside and results.quoted is results.cv):
        return []
    given = results.cv, results.labels
    return [*headlines.headline(*given), *headlines.against_readers(*given)]


def _write_for_a_manuscript(
    results: Results,
    numbered: Mapping[str, paper_tables.Captioned],
    captioned: Mapping[str, str],
    answers: Mapping[str, tables.Table],
    out: Path,
) -> None:
    write_page("tables.html", out / "tables.html", tables=numbered.values())
    texts = {
        "tables.tex": "\n".join(tables.latex(*each) for each in numbered.values()),
        "methods.md": manuscript.methods_page(results),
        "checklist.md": checklist.markdown(answers),
        "figures/captions.md": captions.markdown(captioned),
        "model-card.md": manuscript.model_card(results),
    }
    for name, text in texts.items():
        storage.write_bytes(out / name, text.encode(errors="backslashreplace"))


def _tile(case: Case | OutlineCase | Suspect) -> Image.Image:
    return pictures.tile(case.picture, (case.record.width, case.record.height))


def _both_outlines(case: OutlineCase) -> Image.Image:
    truth = pictures.marked(_tile(case), case.record, case.mask)
    return pictures.with_outline(truth, case.predicted, (255, 200, 0))


def _marked_overlay(case: Case, attention: np.ndarray) -> Image.Image:
    return pictures.marked(pictures.overlay(_tile(case), attention), case.record, case.mask)


def _attention_sheet(results: Results) -> Image.Image:
    tiles = []
    for case in results.cases:
        label = f"{case.record.label}{' (synthetic)' * results.synthetic}"
        tiles.append(
            (pictures.marked(_tile(case), case.record, case.mask), f"{case.record.name}\n{label}")
        )
        tiles.append(
            (
                _marked_overlay(case, case.attention),
                f"{case.kind}\n{case.predicted} {case.confidence:.2f}",
            )
        )
    return pictures.sheet(tiles, 8)


def _views(case: Case) -> list[tuple[Image.Image, str]]:
    picture = _tile(case)
    views = [(pictures.marked(picture, case.record, case.mask), "Image")]
    views.append(
        (
            _marked_overlay(case, case.attention),
            "Grad-CAM" if "grad_cam" in case.maps else "Attention",
        )
    )
    for name in filter(lambda name: name.startswith("target/"), case.maps):
        views.append(
            (_marked_overlay(case, case.maps[name]), f"Attention, {name.replace('/', ' ')}")
        )
    named = {*findings.present(case.record.label), *findings.present(case.predicted)}
    for name in sorted(name for name in named if f"finding/{name}" in case.maps):
        heat = pictures.overlay(picture, case.maps[f"finding/{name}"])
        own = case.record.marked_as(name)
        views.append((pictures.marked(heat, own, case.mask if own.masks else None), name))
    if case.zoom:
        views.append((pictures.with_grid(picture, case.zoom["grid"]), "Deformation grid"))
        views.append(
            (pictures.zoomed(picture, case.zoom["grid"]), "Zoomed image (illustration only)")
        )
        for number, pair in enumerate(
            zip(case.zoom["before"], case.zoom["after"], strict=True), start=1
        ):
            low = np.min(pair)
            high = np.max(pair)
            for when, features in zip(("before", "after"), pair, strict=True):
                scaled = (features - low) / max(high - low, 1e-12)
                views.append(
                    (pictures.heat(scaled, picture.size), f"Block {number} features, {when}")
                )
    return views
