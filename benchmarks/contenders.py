"""Each benchmark case as a function that runs once and waits, in JAX and in PyTorch."""

import dataclasses
import functools
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import attnjax
from attnjax.config.settings import Settings

CLASSES = 3


class Case(NamedTuple):
    recipe: str
    batch: int
    train: bool = True


CASES = {
    "tala_step": Case("tala", 8),
    "guided_vgg_step": Case("guided", 8),
    "guided_resnet_step": Case("guided_resnet", 16),
    "tala_predict": Case("tala", 8, train=False),
}
TORCH_MODES = ("eager", "channels_last", "compile")


def case_settings(recipe: str) -> Settings:
    """The recipe as it runs on real data."""
    from attnjax.nn.factory import settle

    config = attnjax.get_config(recipe)
    config.data.path = "benchmark"
    return settle(config)[0]


def case_model(recipe: str, size: int, **changes: Any) -> Any:
    """An untrained `Predictor`, with the recipe's frozen layers but with random weights."""
    from attnjax.model.predictor import Predictor

    from attnjax.metrics.classification import Task
    from attnjax.nn import backbone, factory, weights

    changes = {"image_size": size, "weights": "random"} | changes
    architecture = dataclasses.replace(case_settings(recipe).architecture, **changes)
    network = factory.network(architecture, backbone(architecture.backbone), CLASSES)
    variables = weights.pretrained(network, weights.random_variables(network, size, seed=0))
    return Predictor(architecture, network, variables, Task(tuple("abc")))


def example_batch(size: int, batch: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    masks = np.zeros((batch, size, size), np.uint8)
    masks[::2, size // 5 : size // 2, size // 3 : size // 2] = 255
    images = random.integers(256, size=(batch, size, size, 3), dtype=np.uint8)
    return images, random.integers(CLASSES, size=batch, dtype=np.int32), masks


def ours(case: Case, dtype: str) -> Callable[[], Any]:
    import jax
    import optax

    from attnjax import nn
    from attnjax.runtime import sharding
    from attnjax.training.optimizer import optimizer

    settings, mesh = case_settings(case.recipe), sharding.data_mesh(jax.devices()[:1])
    model = case_model(case.recipe, settings.architecture.image_size, dtype=dtype)
    examples = nn.Batch(*example_batch(settings.architecture.image_size, case.batch))
    if not case.train:
        return lambda: list(model.score(enumerate(examples.images)))

    batch = sharding.shard(examples, mesh)
    update = optimizer(settings.training, optax.constant_schedule(1e-5))
    state = sharding.replicate(nn.initial_state(model.network, model.variables, update), mesh)
    loss = functools.partial(nn.losses, map_weight=settings.training.map_weight)
    step = nn.make_step(model.network, update, loss=loss, mesh=mesh)

    def run() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(step(state, batch))

    return run


def theirs(case: Case, dtype: str, mode: str) -> Callable[[], Any]:
    import torch
    import twins

    settings = case_settings(case.recipe)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layout = torch.contiguous_format if mode == "eager" else torch.channels_last
    model = twins.twin(case.recipe, CLASSES).train(case.train).to(device, memory_format=layout)
    arrays = example_batch(settings.architecture.image_size, case.batch)
    images, labels, masks = (torch.tensor(array, device=device) for array in arrays)
    images = images.permute(0, 3, 1, 2).contiguous(memory_format=layout)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    options = {"lr": 1e-5, "weight_decay": settings.training.weight_decay, "fused": True}
    if settings.training.optimizer == "adamw":
        update = torch.optim.AdamW(trained, **options)
    else:
        nesterov = settings.training.optimizer == "nesterov"
        update = torch.optim.SGD(trained, momentum=0.9, nesterov=nesterov, **options)

    def network(images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
            outputs = model(twins.normalize(images))
        if case.train:
            return twins.loss(outputs, labels.long(), masks, settings.training.map_weight)
        return torch.stack(outputs[0]).softmax(-1).mean()

    compiled = torch.compile(network, dynamic=False) if mode == "compile" else network

    def run() -> float:
        with torch.set_grad_enabled(case.train):
            result = compiled(images)
        if case.train:
            update.zero_grad()
            result.backward()
            update.step()
        return result.item()

    return run


def flops(case: Case) -> int:
    """Of the direct convolutions and products. Winograd's form does fewer, so may pass 100%."""
    from torch.utils.flop_counter import FlopCounterMode

    run = theirs(case, "float32", "eager")
    with FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops()


def ceiling(dtype: str) -> tuple[str, float]:
    """The device, and the FLOP/s of its best large matrix product."""
    import jax

    device = jax.devices()[0]
    size = 2048 if device.platform == "cpu" else 8192
    matrix, product = jax.numpy.ones((size, size), dtype), jax.jit(lambda x: x @ x)
    seconds = min(timeit.repeat(lambda: product(matrix).block_until_ready(), number=1, repeat=10))
    return device.device_kind, 2 * size**3 / seconds
