"""Parses a trace with Perfetto's own protos, and prints its snapshots and tracks as JSON."""

import json
import sys
from pathlib import Path

from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as protos

trace = protos.Trace.FromString(Path(sys.argv[1]).read_bytes())
names = {number: name.removeprefix("BUILTIN_CLOCK_") for name, number in protos.BuiltinClock.items()}
snapshots = [
    {
        names.get(clock.clock_id, str(clock.clock_id)): str(clock.timestamp)
        for clock in packet.clock_snapshot.clocks
    }
    for packet in trace.packet
    if packet.HasField("clock_snapshot")
]
tracks = {
    packet.track_descriptor.uuid: packet.track_descriptor.name
    for packet in trace.packet
    if packet.track_descriptor.HasField("counter")
}
values: dict[str, list[float]] = {name: [] for name in tracks.values()}
for packet in trace.packet:
    if packet.track_event.type == protos.TrackEvent.TYPE_COUNTER:
        values[tracks[packet.track_event.track_uuid]].append(packet.track_event.double_counter_value)
json.dump({"snapshots": snapshots, "tracks": values}, sys.stdout)
