"""The papers' equations, written out literally in float64 with loops."""

import numpy as np


def softmax(x, axis=None):
    powers = np.exp(x - x.max(axis=axis, keepdims=True))
    return powers / powers.sum(axis=axis, keepdims=True)


def each_position(function, features):
    return np.array([[function(vector) for vector in row] for row in features])


def rescale(x):
    return (x - x.min()) / (x.max() - x.min())


def linear_scores(features, weights):
    return each_position(lambda local: weights @ local, features)


dot_scores = linear_scores


def tanh_scores(features, query, weights):
    return each_position(lambda local: weights @ np.tanh(local + query), features)


def soft_attention(features, scores):
    attention = softmax(scores)
    return sum(attention[at] * features[at] for at in np.ndindex(scores.shape)), attention


def localization_loss(attention, mask):
    errors = [(mask[at] - attention[at] / attention.max()) ** 2 for at in np.ndindex(mask.shape)]
    return sum(errors) / mask.size


def third_order_attention(features):
    height, width, channels = features.shape
    x = features.reshape(-1, channels)
    centring = (np.eye(channels) - np.ones((channels, channels)) / channels) / channels
    weighted = softmax(x @ centring @ x.T, axis=1) @ x
    return rescale(weighted.mean(axis=1).reshape(height, width))


def channel_mean_attention(features):
    return rescale(each_position(np.mean, features))


def channel_max_attention(features):
    return rescale(each_position(max, features))


def non_local_attention(features, query, key, value, output):
    x = features.reshape(-1, features.shape[-1])

    def attend(local):
        weights = softmax(np.array([(local @ query) @ (other @ key) for other in x]))
        return np.mean(local + weights @ (x @ value) @ output)

    return rescale(each_position(attend, features))


def marginals(attention):
    return np.array([max(row) for row in attention]), np.array([max(c) for c in attention.T])


def _taps(cell, size, sigma):
    """For the 2n - 1 taps around a cell: the mirrored index, the position and the weight."""
    last = size - 1
    for other in range(cell - last, cell + last + 1):
        mirrored = -other if other < 0 else 2 * last - other if other > last else other
        yield mirrored, other / last, np.exp(-0.5 * ((other - cell) / last / sigma) ** 2)


def gaussian_grid(marginal, sigma=0.125, floor=0.05):
    positions = []
    for cell in range(len(marginal)):
        terms = [((marginal[i] + floor) * k, x) for i, x, k in _taps(cell, len(marginal), sigma)]
        positions.append(sum(w * x for w, x in terms) / sum(w for w, _ in terms))
    return np.array(positions)


def inverse_cumulative_grid(marginal, floor=0.05):
    cumulative = np.r_[0, np.cumsum((marginal[:-1] + marginal[1:]) / 2 + floor)]
    even = np.linspace(0, 1, len(marginal))
    return np.interp(even, cumulative / cumulative[-1], even)


def saliency_grid(attention, sigma=0.125, floor=0.05):
    grid = np.zeros((2, *attention.shape))
    for row, column in np.ndindex(attention.shape):
        terms = [
            ((attention[i, j] + floor) * k * m, np.array([y, x]))
            for i, y, k in _taps(row, attention.shape[0], sigma)
            for j, x, m in _taps(column, attention.shape[1], sigma)
        ]
        grid[:, row, column] = sum(w * at for w, at in terms) / sum(w for w, _ in terms)
    return grid[0], grid[1]


def _bilinear(features, y, x):
    """Eq. 7, with y and x in cells."""
    return sum(
        features[i, j] * max(0, 1 - abs(y - i)) * max(0, 1 - abs(x - j))
        for i, j in np.ndindex(features.shape[:2])
    )


def resample(features, rows, columns):
    down, across = np.subtract(features.shape[:2], 1)
    return np.array([[_bilinear(features, y * down, x * across) for x in columns] for y in rows])


def resize(attention, shape):
    rows, columns = (
        np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1) / (old - 1)
        for old, new in zip(attention.shape, shape, strict=True)
    )
    return resample(attention, rows, columns)


def amplify(features, attention):
    attention = resize(attention, features.shape[:2])
    rows, columns = map(gaussian_grid, marginals(attention))
    return resample((1 + attention[..., None]) * features, rows, columns)


def saliency_sample(features, attention):
    grid = np.stack(saliency_grid(resize(attention, features.shape[:2])), axis=-1)
    cells = grid * np.subtract(features.shape[:2], 1)
    return each_position(lambda at: _bilinear(features, *at), cells)
