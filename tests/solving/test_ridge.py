import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import Ridge

from attnjax.solving import ridge, stacking

RANDOM = np.random.default_rng(0)
X = (RANDOM.normal(size=(90, 40)) * RANDOM.uniform(1, 3, 40) + 5).astype(np.float32)
Y = np.eye(3, dtype=np.float32)[(X[:, :3] + RANDOM.normal(size=(90, 3))).argmax(axis=1)]
GROUPS, WEIGHTS = RANDOM.integers(20, size=90), RANDOM.uniform(0.5, 1.5, 90)
WEIGHTS /= WEIGHTS.mean()


@pytest.mark.parametrize("most", [1000, 10], ids=["kernel", "normal equations"])
def test_it_is_scikit_learns_ridge_with_each_group_held_out(most):
    found = ridge.fit(X, np.arange(90), Y, WEIGHTS, GROUPS, most_for_a_kernel=most)
    variance = np.cov(X.T, aweights=WEIGHTS, ddof=0).diagonal()
    z = X / np.sqrt(variance + 0.01 * variance.mean())

    def predictions(penalty, development):
        return (
            Ridge(40 * penalty).fit(z[development], Y[development], WEIGHTS[development]).predict(z)
        )

    def held_out(penalty):
        parts = GROUPS if most > 90 else np.unique(GROUPS, return_inverse=True)[1] % 5
        return sum(predictions(penalty, parts != k) * (parts == k)[:, None] for k in set(parts))

    best = min(ridge.PENALTIES, key=lambda p: WEIGHTS @ ((held_out(p) - Y) ** 2).sum(axis=1))
    np.testing.assert_allclose(
        X @ found.kernel + found.bias, predictions(best, WEIGHTS > 0), atol=1e-3
    )
    # The kernel form penalises the intercept a little, and the other standardises within folds.
    np.testing.assert_allclose(found.held_out, held_out(best), atol=5e-3 if most > 90 else 0.06)


def test_rows_that_fill_several_batches_give_scikit_learns_ridge():
    rows = np.tile(np.arange(90), 70)  # Each fold has over 1,024.
    many = ridge.fit(X, rows, Y[rows], WEIGHTS[rows], GROUPS[rows])
    variance = np.cov(X.T, aweights=WEIGHTS, ddof=0).diagonal()
    z = X / np.sqrt(variance + 0.01 * variance.mean())
    fits = [Ridge(40 * p).fit(z[rows], Y[rows], WEIGHTS[rows]) for p in ridge.PENALTIES]
    assert min(np.abs(X @ many.kernel + many.bias - fit.predict(z)).max() for fit in fits) < 1e-3


def test_the_stack_is_the_least_of_its_literal_objective():
    scores = np.stack([Y + RANDOM.normal(0, noise, Y.shape) for noise in (0.4, 1, 3)] + [-Y], -1)

    def objective(values):
        weights, biases = values[:4], values[4:]
        loss = -WEIGHTS @ (Y * log_softmax(scores @ weights + biases, axis=1)).sum(axis=1)
        pull = 2 * (weights - weights.mean()) ** 2 + 0.02 * (weights - 5 / 4) ** 2
        return loss + (pull.sum() + 0.1 * biases @ biases) / 2 - 0.01 * np.log(weights).sum()

    bounds = [(1e-6, None)] * 4 + [(None, None)] * 3
    expected = minimize(objective, np.ones(7), bounds=bounds, tol=1e-12).x
    found = stacking.stack(scores, Y.argmax(axis=1), WEIGHTS, np.ones(scores.shape[2]))
    np.testing.assert_allclose(np.concatenate(found), expected, atol=1e-3)


def test_the_away_stack_ignores_what_reads_the_scanner():
    described = {"contrast": X, "whole": X[:, :3]}
    question = stacking.Question(Y.argmax(axis=1), 3)
    ((head, _),) = stacking.fit_heads(described, np.arange(90), [question], GROUPS)

    def shift(away):
        def logits(whole):
            return head.logits({"contrast": X, "whole": whole}, np.full(90, away, np.float32))

        return np.abs(logits(X[:, :3] + np.float32([9, 0, 0])) - logits(X[:, :3])).max()

    assert shift(1) < 1e-4
    assert shift(0) == pytest.approx(2 * shift(0.5), rel=1e-3) and shift(0) > 1


@pytest.mark.parametrize("most_for_a_kernel", [2560, 0])
def test_questions_that_share_a_fit_get_what_each_would_alone(most_for_a_kernel):
    random = np.random.default_rng(0)
    x, rows = random.normal(size=(90, 30)).astype(np.float32), np.arange(90)
    targets = np.c_[x[:, 0], random.normal(size=90)].astype(
        np.float32
    )  # They want other penalties.
    given = np.ones(90), GROUPS, most_for_a_kernel
    together = ridge.fit(x, rows, targets, *given, questions=np.arange(2))
    for column in range(2):
        alone = ridge.fit(x, rows, targets[:, [column]], *given)
        for ours, expected in zip(together.columns([column]), alone, strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_a_row_with_no_answer_has_no_say():
    random = np.random.default_rng(0)
    x, rows = random.normal(size=(90, 30)).astype(np.float32), np.arange(90)
    truth = np.where(rows < 60, x[:, 0] > 0, -1)
    questions = [stacking.Question(each, 2) for each in (truth, rows % 2)]
    (head, held_out), _ = stacking.fit_heads({"rim": x}, rows, questions, rows)
    known = stacking.Question(truth[:60], 2)
    ((expected, _),) = stacking.fit_heads({"rim": x}, rows[:60], [known], rows[:60])
    np.testing.assert_allclose(head.kernels["rim"], expected.kernels["rim"], atol=1e-6)
    assert np.isnan(held_out[60:]).all()
