"""Prints the median seconds of one of accelerator.py's contenders, in bfloat16."""

import statistics
import sys
import timeit
from collections.abc import Callable
from typing import Any

import contenders

_DTYPE = "bfloat16"
_SIZE = 224


def our_features(batch: int) -> Callable[[], Any]:
    """Two batches, from pixels on the host to features on the host, as a run computes them."""
    from attnjax.model.features import NO_CACHING, FeatureStore

    model = contenders.case_model("fast", _SIZE, dtype=_DTYPE)
    store = FeatureStore(model.network, model.variables, NO_CACHING)
    images = contenders.example_batch(_SIZE, 2 * batch)[0]
    return lambda: list(store.patches(enumerate(images)))


def their_features(batch: int, mode: str) -> Callable[[], Any]:
    """The same blocks of DINOv2-small, in Transformers."""
    import torch
    import transformers
    import twins

    device = "cuda" if torch.cuda.is_available() else "cpu"
    architecture = contenders.case_settings("fast").architecture
    blocks = architecture.attention_layers + architecture.context_layers
    config = transformers.Dinov2Config(
        hidden_size=384, num_attention_heads=6, num_hidden_layers=max(blocks), image_size=_SIZE
    )
    model = transformers.Dinov2Model(config).eval().to(device, torch.bfloat16)
    images = torch.tensor(contenders.example_batch(_SIZE, 2 * batch)[0])

    def network(pixels: torch.Tensor) -> torch.Tensor:
        inputs = twins.normalize(pixels.permute(0, 3, 1, 2)).bfloat16()
        states = model(inputs, output_hidden_states=True).hidden_states
        chosen = [torch.layer_norm(states[n][:, 1:], (config.hidden_size,)) for n in blocks]
        return torch.cat(chosen, -1).half()

    compiled = torch.compile(network, dynamic=False) if mode == "compile" else network
    return torch.no_grad()(lambda: [compiled(x.to(device)).cpu() for x in images.split(batch)])


def main(case: str, batch: int, who: str, platform: str) -> None:
    if who == "attnjax" and case == "features":
        run = our_features(batch)
    elif who == "attnjax":
        run = contenders.ours(contenders.Case(case, batch), _DTYPE)
    else:
        import torch

        if platform == "cuda" and not torch.cuda.is_available():
            raise SystemExit("PyTorch finds no GPU, so the race would not be fair.")
        torch.backends.cudnn.benchmark = True  # XLA tunes its kernels too.
        if case == "features":
            run = their_features(batch, who)
        else:
            run = contenders.theirs(contenders.Case(case, batch), _DTYPE, who)
    timeit.timeit(run, number=3)  # The first calls compile and tune.
    times: list[float] = []
    while len(times) < 3 or sum(times) < 2:
        times.append(timeit.timeit(run, number=1))
    print(statistics.median(times))


if __name__ == "__main__":
    case, batch, who, platform = sys.argv[1:]
    main(case, int(batch), who, platform)
