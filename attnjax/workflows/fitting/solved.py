"""Fits `fast` or `best`: turns records into the solver's arrays, and its solutions into models."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from attnjax.config.settings import Settings
from attnjax.data.columns import clinical, targets
from attnjax.data.records import Catalogue, Record, exams
from attnjax.data.splitting.folds import Folds, make_folds, unstratified
from attnjax.data.store import ImageStore
from attnjax.decisions import familiarity
from attnjax.decisions.labels import Labels
from attnjax.evaluation.scores import Scores, score
from attnjax.model.core import MAIN, Model, further_truths
from attnjax.model.features import FeatureStore
from attnjax.model.forward import Reading
from attnjax.model.scorer import Scorer
from attnjax.nn.solved import Solved
from attnjax.nn.weights import Variables
from attnjax.report import terminal
from attnjax.runtime import hosts
from attnjax.solving import solver
from attnjax.solving.examples import Examples
from attnjax.solving.fusion import fit_fusion
from attnjax.workflows.fitting import common, learning_curve
from attnjax.workflows.fitting.outlining import with_decoder
from attnjax.workflows.fitting.stored_features import StoredFeatures


def fit(
    settings: Settings,
    network: Solved,
    variables: Variables,
    labels: Labels,
    data: Catalogue,
    images: ImageStore,
    once_it_decides: common.Decides,
) -> common.Fitted | None:
    """Every process must call it, and the leader gets the result. `variables` are the encoder's."""
    variables = hosts.arrays_from_leader(variables)
    splitting = settings.data.splitting
    dealt = make_folds(data, dataclasses.replace(splitting, fold_by=""))
    reported = make_folds(data, splitting) if splitting.fold_by else dealt
    store = FeatureStore(network, variables, images.caching)
    # In an order that no label or box decides.
    ordered = sorted(exams(dealt.records), key=lambda exam: min(image.order for image in exam))
    records = [image for exam in ordered for image in exam]
    features = StoredFeatures(records, images, store, labels.findings)
    features.encode()
    fitter = _Fitter(settings, network, variables, labels, data, features)
    if not hosts.is_leader():
        return None
    terminal.print_notices(reported.notices)
    solved = fitter.solve(dealt, with_whole=True)
    shipped, *of_folds = solved.scorers
    scores = _out_of_fold(of_folds, dealt.parts.values())
    seed = settings.training.seed
    curve = learning_curve.deferred(scores, records, solved.examples, solved.solutions[1:], seed)
    # Leaving a hard cancer out must not loosen a threshold, so it is still scored for them.
    left_out = _out_of_fold(of_folds, dealt.places_for(data.left_out))
    cases = Scores.joined([each for each in (scores, left_out) if each]) if scores else None
    records = cases.records if cases else []
    model = common.with_policies(
        shipped.model, records, common.probabilities_in(cases) if cases else {}
    )
    once_it_decides(shipped.with_model(model))

    if reported.column:  # These folds only measure, so they change nothing in the model.
        measuring = fitter.solve(reported, with_whole=False).scorers
        scores = _out_of_fold(measuring, reported.parts.values())
    if settings.training.map_weight:
        with StoredFeatures(data.part("test"), images, store).encoding_meanwhile():
            model = with_decoder(model, features)
    held_out = {}
    if scores:
        val = data.part("val")
        held_out = ({"val": scores.restricted(val)} if val else {}) | {"cv": scores}
    return common.Fitted(shipped.with_model(model), held_out, [], reported, curve)


class _Solved(NamedTuple):
    scorers: list[Scorer]
    solutions: list[solver.Solution]  # One for each scorer.
    examples: Examples


@dataclasses.dataclass(frozen=True)
class _Fitter:
    settings: Settings
    network: Solved
    encoder_variables: Variables
    labels: Labels
    data: Catalogue
    features: StoredFeatures

    def solve(self, folds: Folds, *, with_whole: bool) -> _Solved:
        """Each fold's model, after that of all images if it is wanted."""
        left_out = np.arange(-1 if with_whole else 0, len(folds) if len(folds) > 1 else 0)
        learns_from = left_out[:, None] != np.arange(len(folds))
        further = targets.understand(self.settings.data.targets, self.data.development)
        columns = clinical.understand(self.settings.data.inputs, self.data.development)
        examples = self._examples(folds, further, columns)
        training = self.settings.training
        solutions = solver.solve(
            self.network,
            examples,
            self.features,
            learns_from,
            seed=training.seed,
            balanced=training.balance != "none",
        )
        models = (self._model(each, examples, further, columns) for each in solutions)
        images = self.features.images
        store = self.features.store
        scorers = [Scorer(model, images=images, features=store) for model in models]
        return _Solved(scorers, solutions, examples)

    def _examples(
        self, folds: Folds, further: Sequence[targets.Target], columns: Sequence[clinical.Column]
    ) -> Examples:
        records = self.features.records
        truth = self.labels.indices(record.label for record in records)
        pictures = map(self.features.image, range(len(records)))
        is_guided = bool(self.settings.training.map_weight)
        numbers: dict[int, int] = {}  # Of the groups, in the order of the records.
        sizes = list(map(len, exams(records)))
        return Examples(
            exams=np.repeat(np.arange(len(sizes)), sizes),
            truth=truth,
            groups=np.array([numbers.setdefault(r.cluster, len(numbers)) for r in records]),
            is_finding=self.labels.is_finding[truth],
            is_marked=np.array([is_guided and record.is_localized for record in records]),
            folds=folds.indices(records),
            inner_folds=unstratified(records) if folds.column else folds.indices(records),
            aspects=np.array([record.width / record.height for record in records], np.float32),
            sharpness=np.concatenate([familiarity.sharpness(each[None]) for each in pictures]),
            targets=further_truths(self.labels, further, records),
            inputs=clinical.of_records(columns, records),
            are_grades=self.labels.kind == "grades",
        )

    def _model(
        self,
        solution: solver.Solution,
        examples: Examples,
        further: tuple[targets.Target, ...],
        columns: tuple[clinical.Column, ...],
    ) -> Model:
        """Its policies come from its own images, each with its group held out of the heads."""
        rows = solution.rows
        inputs = examples.inputs[rows]
        main, *of_targets = solution.held_out
        fusion = None
        if inputs.shape[1]:
            fusion = fit_fusion(columns, inputs, main, examples.truth[rows], examples.groups[rows])
        encoder = self.encoder_variables
        model = Model(
            self.settings.architecture,
            self.network,
            encoder | {"params": encoder["params"] | solution.weights},
            self.labels,
            exam_pooling=solution.exam_pooling,
            window=self.settings.data.source.window,
            targets=further,
            fusion=fusion,
            familiarity=solution.familiarity,
            provenance=common.provenance(self.settings, self.network.backbone, self.data),
        )
        reading = Reading({MAIN: main}, dict(zip(model.further, of_targets, strict=True)), {}, {})
        ablations = model.ablations(reading, inputs)
        probabilities = model.probabilities(reading, inputs)
        probabilities |= {name: each.probabilities for name, each in ablations.items()}
        records = [self.features.records[row] for row in rows]
        # The stack has calibrated these very scores.
        return common.with_policies(model, records, probabilities, temperature=1)


def _out_of_fold(scorers: Sequence[Scorer], parts: Iterable[Sequence[Record]]) -> Scores | None:
    """Each part as scored and decided by its fold's model. No decoder was fitted without it."""
    pairs = zip(scorers, parts, strict=False)
    tables = [score(scorer, part, with_outlines=False) for scorer, part in pairs if part]
    if not tables:
        return None
    table = Scores.joined(tables)
    return table.restricted(table.records)
