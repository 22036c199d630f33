"""The papers' optimisers and schedules, and AdamW with warm-up and cosine decay."""

from typing import Any

import jax
import optax

from attnjax.config.settings import Training

_MOMENTUM = 0.9


def schedule(config: Training, steps_per_epoch: int) -> optax.Schedule:
    rate = config.learning_rate
    steps = config.epochs * steps_per_epoch
    if config.schedule == "step":  # After epoch 40 of 60, and in proportion for other lengths.
        drop = round(config.epochs * 2 / 3) * steps_per_epoch
        return optax.piecewise_constant_schedule(rate, {drop: 0.1})
    if config.schedule == "cosine":
        return optax.warmup_cosine_decay_schedule(rate / 25, rate, steps // 5, steps)
    return optax.constant_schedule(rate)


def optimizer(config: Training, rate: optax.Schedule) -> optax.GradientTransformation:
    if config.optimizer == "adamw":
        return optax.adamw(rate, weight_decay=config.weight_decay, mask=_kernels)
    return optax.chain(
        optax.add_decayed_weights(config.weight_decay, _kernels),
        optax.sgd(rate, _MOMENTUM, nesterov=config.optimizer == "nesterov"),
    )


def _kernels(params: Any) -> Any:
    return jax.tree.map_with_path(
        lambda path, _: not path[-1].key.endswith(("bias", "scale")), params
    )
