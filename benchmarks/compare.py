"""Times attnjax against its PyTorch twins, and its transformer against other libraries.

Each contender lives in a process of its own, with the same allocator settings. They take turns,
so that a busy machine slows all of them alike.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The GPU is shared.

import contenders
import vit
from contenders import CASES, TORCH_MODES

from attnjax.runtime import allocator

VIT = "vit_predict"
_run: Callable[[], Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=[VIT, *CASES], choices=[VIT, *CASES])
    parser.add_argument("--modes", nargs="+", default=TORCH_MODES, choices=TORCH_MODES)
    parser.add_argument("--dtype", default="float32", choices=("float32", "bfloat16"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()

    with _worker() as worker:
        device, ceiling = worker.submit(contenders.ceiling, options.dtype).result()
        twinned = [name for name in options.cases if name != VIT]
        flops = {name: worker.submit(contenders.flops, CASES[name]).result() for name in twinned}
    print(f"{device}, {options.dtype}; matmul ceiling {ceiling / 1e9:.0f} GFLOP/s")
    results: dict[str, Any] = {"device": device, "dtype": options.dtype, "ceiling": ceiling}
    results |= {"cases": {}, "speedup": {}}
    for name in options.cases:
        names = ["attnjax", *options.modes]
        if name == VIT:
            names = [n for n in (*vit.OURS, *vit.PEERS) if "compile" in names or "compile" not in n]
        rows = results["cases"][name] = _race(name, options.dtype, names, options.rounds)
        results["speedup"][name] = _speedup(rows)
        print(f"\n{name}: {results['speedup'][name]:.2f}× the best peer")
        for who, row in rows.items():
            if name == VIT:
                work = f"{vit.IMAGES / row['median']:.1f} images/s, cosine {row['cosine']:.4f}"
            else:
                rate = row["flops_per_second"] = flops[name] / row["median"]
                work = f"{rate / 1e9:.0f} GFLOP/s ({rate / ceiling:.0%})"
            print(
                f"  {who:30}{1e3 * row['median']:7.1f} ms (quartiles {1e3 * row['low']:.1f} to "
                f"{1e3 * row['high']:.1f}), {work}, first call {row['first_call']:.0f} s, "
                f"peak {row['peak_bytes'] / 1e9:.1f} GB",
                flush=True,
            )
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))


def _speedup(rows: dict[str, dict[str, float]]) -> float:
    """Of the form that a user gets with no flag. A peer's counts only if it stays near float32."""
    times = {w: r["median"] for w, r in rows.items() if r.get("cosine", 1) >= vit.LEAST_COSINE}
    peers = (time for who, time in times.items() if not who.startswith("attnjax"))
    return min(peers) / rows["attnjax"]["median"]


def _race(name: str, dtype: str, names: list[str], rounds: int) -> dict[str, dict[str, float]]:
    with contextlib.ExitStack() as stack:
        workers, rows = {}, {}
        for who in names:
            worker = stack.enter_context(_worker())
            try:
                rows[who] = {"first_call": worker.submit(_prepare, name, dtype, who).result()}
                workers[who] = worker
            except Exception as error:
                if "compile" not in who:  # That one needs a compiler, which may be missing.
                    raise
                print(f"torch.compile failed, and is left out: {error}")
        times: dict[str, list[float]] = {who: [] for who in workers}
        for _ in range(rounds):
            for who, worker in workers.items():
                times[who] += worker.submit(_time).result()
        for who, worker in workers.items():
            low, median, high = statistics.quantiles(times[who])
            rows[who] |= {"median": median, "low": low, "high": high}
            rows[who]["peak_bytes"] = worker.submit(_peak_host_memory).result()
        if name == VIT:
            reference = workers["transformers float32 eager"].submit(_result).result()
            for who, worker in workers.items():
                rows[who]["cosine"] = vit.cosine(worker.submit(_result).result(), reference)
        return rows


def _worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _prepare(name: str, dtype: str, who: str) -> float:
    global _run
    allocator.tune(for_jax=who.startswith("attnjax"))
    if name == VIT:
        _run = vit.contender(who)
    elif who == "attnjax":
        _run = contenders.ours(CASES[name], dtype)
    else:
        _run = contenders.theirs(CASES[name], dtype, who)
    return _seconds()


def _result() -> Any:
    return _run()


def _time() -> list[float]:
    _run()  # Another contender has had the caches.
    times: list[float] = []
    while len(times) < 2 or sum(times) < 1:
        times.append(_seconds())
    return times


def _seconds() -> float:
    start = time.perf_counter()
    _run()
    return time.perf_counter() - start


def _peak_host_memory() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


if __name__ == "__main__":
    main()
