"""Profiles a small job with PyTorch into trace.json.

Prints, for each of three clocks, its readings just before and just after the start of each step.
"""

import json
import time

import torch

CLOCKS = {"realtime": time.CLOCK_REALTIME, "monotonic": time.CLOCK_MONOTONIC, "raw": time.CLOCK_MONOTONIC_RAW}
STEPS = 1500


def read_clocks() -> list[int]:
    return [time.clock_gettime_ns(clock) for clock in CLOCKS.values()]


def main() -> None:
    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
    batch = torch.ones(4, 8)
    readings: dict[str, list[tuple[int, int]]] = {name: [] for name in CLOCKS}
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(STEPS):
            before = read_clocks()
            with torch.profiler.record_function("step"):
                after = read_clocks()
                model(batch).sum().backward()
            for name, first, last in zip(CLOCKS, before, after, strict=True):
                readings[name].append((first, last))
    profile.export_chrome_trace("trace.json")
    print(json.dumps(readings))


if __name__ == "__main__":
    main()
