"""Trains a small model on two ranks over gloo, and profiles each into rankN.json."""

import os
import random
import time

import torch

RANKS = 2
STEPS = 300


def train(rank: int) -> None:
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=RANKS)
    model = torch.nn.Linear(8, 1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(STEPS):
            time.sleep(random.random() / 200)
            model(torch.ones(4, 8)).sum().backward()
            torch.distributed.all_reduce(model.weight.grad)
    profile.export_chrome_trace(f"rank{rank}.json")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.multiprocessing.spawn(train, nprocs=RANKS)
