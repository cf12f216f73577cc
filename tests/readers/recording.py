"""Reads a recording with the mcap package, by docs/formats.md alone, and prints the probe's MONOTONIC."""

import io
import json
import sys

from mcap.reader import NonSeekingReader


def take(stream: io.BytesIO) -> int:
    value, shift = 0, 0
    while True:
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1)


def probe_rows(data: bytes) -> list[str]:
    stream = io.BytesIO(data)
    slope, source, *lengths = (take(stream) for _ in range(8))
    name, cpus, counters, befores, widths, _ats = (io.BytesIO(stream.read(n)) for n in lengths)
    rows: list[str] = []
    cpu, counter, before = 0, 0, 0
    history: dict[int, tuple[int, int]] = {}
    while source == 0 and name.getvalue() == b"monotonic" and cpus.tell() < lengths[1]:
        cpu += take(cpus)
        previous = counter
        counter = (sum(history[cpu]) if cpu in history else previous) + take(counters)
        history[cpu] = (counter, counter - history[cpu][0] if cpu in history else 0)
        before += ((counter - previous) * slope >> 32) + take(befores)
        rows.append(f"{counter},{before},{before + take(widths)},{cpu}")
    return rows


with open(sys.argv[1], "rb") as file:
    for _schema, channel, message in NonSeekingReader(file, validate_crcs=True).iter_messages(
        log_time_order=False
    ):
        if channel.topic == "events":
            assert "type" in json.loads(message.data)
        else:
            sys.stdout.writelines(row + "\n" for row in probe_rows(message.data))
