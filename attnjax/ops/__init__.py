"""The equations of both papers as pure functions of one example. Batch them with `jax.vmap`."""

from attnjax.ops.grids import gaussian_grid, inverse_cumulative_grid, marginals, saliency_grid
from attnjax.ops.localization import box_mask, localization_loss, reduce_mask
from attnjax.ops.maps import (
    channel_max_attention,
    channel_mean_attention,
    non_local_attention,
    third_order_attention,
)
from attnjax.ops.sampling import amplify, resample, saliency_sample
from attnjax.ops.soft import dot_scores, linear_scores, soft_attention, tanh_scores

__all__ = [
    "amplify",
    "box_mask",
    "channel_max_attention",
    "channel_mean_attention",
    "dot_scores",
    "gaussian_grid",
    "inverse_cumulative_grid",
    "linear_scores",
    "localization_loss",
    "marginals",
    "non_local_attention",
    "reduce_mask",
    "resample",
    "saliency_grid",
    "saliency_sample",
    "soft_attention",
    "tanh_scores",
    "third_order_attention",
]
