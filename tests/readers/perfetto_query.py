"""Prints what Perfetto's trace processor answers: perfetto_query.py TRACE SQL...

The output is JSON: the rows of each query. A `trace_processor_shell` on the path is used if there is
one, and else the WebAssembly build in the folder that CLOCKCORR_PERFETTO_ENGINE names.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from perfetto.common.query_result_iterator import QueryResultIterator
from perfetto.trace_processor import TraceProcessor, TraceProcessorConfig

Rows = list[list[Any]]


def rows_of(result: Iterable[Any]) -> Rows:
    return [list(vars(row).values()) for row in result]


def ask_shell(shell: str, trace: str, queries: list[str]) -> list[Rows]:
    with TraceProcessor(trace=trace, config=TraceProcessorConfig(bin_path=shell)) as processor:
        return [rows_of(processor.query(query)) for query in queries]


def ask_engine(trace: str, queries: list[str]) -> list[Rows]:
    described = files("perfetto.trace_processor").joinpath("trace_processor.descriptor").read_bytes()
    messages = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(described).file)
    stream_type = messages["perfetto.protos.TraceProcessorRpcStream"]
    calls: list[dict[str, Any]] = [
        {"request": "TPM_APPEND_TRACE_DATA", "append_trace_data": Path(trace).read_bytes()},
        {"request": "TPM_FINALIZE_TRACE_DATA"},
    ]
    calls += [{"request": "TPM_QUERY_STREAMING", "query_args": {"sql_query": query}} for query in queries]
    requests = stream_type(msg=[{"seq": number, **call} for number, call in enumerate(calls)])
    engine = subprocess.run(
        ["node", Path(__file__).with_name("perfetto_engine.cjs"), os.environ["CLOCKCORR_PERFETTO_ENGINE"]],
        input=requests.SerializeToString(),
        stdout=subprocess.PIPE,
        check=True,
        timeout=300,
    )

    answers: list[Rows] = []
    columns: list[str] = []
    batches: list[Any] = []
    for reply in stream_type.FromString(engine.stdout).msg:
        for part in (reply.append_result, reply.finalize_data_result, reply.query_result):
            if part.error:
                sys.exit(part.error)
        columns += reply.query_result.column_names
        batches += reply.query_result.batch
        if batches and batches[-1].is_last_batch:
            answers.append(rows_of(QueryResultIterator(columns, batches)))
            columns, batches = [], []
    return answers


def main() -> None:
    trace, *queries = sys.argv[1:]
    shell = shutil.which("trace_processor_shell")
    json.dump(ask_shell(shell, trace, queries) if shell else ask_engine(trace, queries), sys.stdout)


main()
