"""Has numpy write arrays for `clockcorr convert`, and read what it makes of them.

The table x.csv has MONOTONIC at 1000 s plus half the counter, from counter 2e9 to 4e9.
"""

import io
import subprocess
from typing import Any

import numpy as np

CONVERT = ["clockcorr", "convert", "x.csv", "-i", "in.npy", "-o", "out.npy"]
FROM_COUNTER = [*CONVERT, "--from", "counter", "--to", "mono"]


def save(array: Any, version: tuple[int, int] = (1, 0)) -> None:
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)


ticks = np.random.default_rng(1).integers(1_000_000_000, 2_000_000_000, 100_000) * 2
ticks[7] = 6_000_000_000
for dtype in ["<i8", ">i8", "<u8", ">u8"]:
    for version in [(1, 0), (2, 0), (3, 0)]:
        save(ticks.astype(dtype), version)
        subprocess.run(FROM_COUNTER, check=True)
        rows = np.load("out.npy")
        assert (rows.dtype, rows.shape) == (np.int64, (len(ticks), 2))
        assert (rows[:, 0] == 10**12 + ticks // 2).all()
        assert rows[7, 1] == -1
        assert np.isin(np.delete(rows[:, 1], 7), range(9, 100)).all()

text = io.BytesIO()
np.savetxt(text, ticks, fmt="%d", header="ticks")
piped = ["clockcorr", "convert", "x.csv", "--from", "counter", "--to", "mono", "--format", "npy"]
output = subprocess.run(piped, input=text.getvalue(), stdout=subprocess.PIPE, check=True).stdout
assert (np.load(io.BytesIO(output)) == rows).all()

for unit in ["ns", "us", "ms"]:
    save(np.array(["1970-01-01T00:16:41.5", "NaT"], f"datetime64[{unit}]"))
    subprocess.run([*CONVERT, "--clock", "wall", "--from", "wall", "--to", "counter"], check=True)
    times = np.load("out.npy")[:, 0]
    assert times[0] == 3_000_000_000
    assert np.isnat(times[1:].view("datetime64[ns]")).all()

save(ticks[:0])
subprocess.run(FROM_COUNTER, check=True)
assert np.load("out.npy").shape == (0, 2)

for refused, remedy in [
    (ticks / 1, "np.rint(a).astype('int64')"),
    (ticks.astype("uint32"), "a.astype('int64')"),
    (ticks.astype(object), "a.astype('int64')"),
    (ticks.reshape(-1, 2), "a.ravel()"),
    (np.zeros(3, [("time", "i8"), ("shape", "i8", (2,))]), "a['time']"),
]:
    save(refused)
    ran = subprocess.run(FROM_COUNTER, capture_output=True, text=True, check=False)
    assert ran.returncode == 2, ran
    assert remedy in ran.stderr, ran
