"""Recomputes a table's Allan deviation and MTIE with allantools, at the taus of its report."""

import csv
import json
import sys
from pathlib import Path

import allantools

rows = [
    (int(counter), int(time))
    for counter, time in list(csv.reader(Path(sys.argv[1]).read_text().splitlines()))[1:]
]
report = json.loads(Path(sys.argv[2]).read_text())
hz = report["models"][0]["segments"][0]["hz"]
phase = [(time - rows[0][1]) / 1e9 - (counter - rows[0][0]) / hz for counter, time in rows]
taus = [point["tau_s"] for point in report["stability"]]
results = {"oadev": allantools.oadev, "mtie": allantools.mtie}
json.dump({name: list(method(phase, rate=1.0, taus=taus)[1]) for name, method in results.items()}, sys.stdout)
