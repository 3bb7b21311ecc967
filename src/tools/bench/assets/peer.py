"""Runs a model in onnxruntime for `pellucid bench --against`, whose side is onnxruntime_peer.cpp.

A request is a message of JSON. Its answer is a message "" and then its results, or an error's text.
"""

import contextlib
import io
import json
import os
import socket
import sys
import time
from typing import Any

_channel = socket.socket(fileno=0).makefile("rwb")


def receive() -> bytes:
    length = _channel.read(8)
    if not length:
        sys.exit()
    return _channel.read(int.from_bytes(length, sys.byteorder))


def send(message: object) -> None:
    content = message if isinstance(message, bytes) else str(message).encode(errors="replace")
    _channel.write(len(content).to_bytes(8, sys.byteorder) + content)


def resident_bytes(field: str) -> int:
    with open("/proc/self/status", encoding="utf-8") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith(field)) * 1024


class Peer:
    def __init__(self) -> None:
        self.samples: list[dict[str, Any]] = []

    def start(self) -> list[object]:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        try:
            import numpy
            import onnxruntime
        except ImportError as error:
            raise RuntimeError(
                f"{sys.executable} cannot import it ({error}); run `pip install onnxruntime`"
            ) from error
        if "pellucid" in sys.modules:
            raise RuntimeError("Pellucid stands in for it here; run without `python -m pellucid`")
        onnxruntime.disable_telemetry_events()
        self.numpy, self.package = numpy, onnxruntime
        return [onnxruntime.__version__]

    def add_sample(self, inputs: list[dict[str, Any]]) -> list[object]:
        contents = [receive() for _ in inputs]
        self.samples.append({})
        for each, content in zip(inputs, contents, strict=True):
            if "strings" in each:
                array = self.numpy.array(each["strings"], object)
            else:
                array = self.numpy.frombuffer(content, each["type"])
            self.samples[-1][each["name"]] = array.reshape(each["shape"])
        return []

    def load(self, threads: int) -> list[object]:
        options = self.package.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        before, start = resident_bytes("VmRSS"), time.perf_counter_ns()
        self.session = self.package.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
        self.session.run(None, self.samples[0])
        start_time = time.perf_counter_ns() - start
        for feeds in self.samples[1:]:
            self.session.run(None, feeds)
        names = [output.name for output in self.session.get_outputs()]
        return [start_time, resident_bytes("VmHWM") - before, len(names), *names]

    def time(self, first: int, duration: int) -> list[object]:
        times: list[object] = []
        end = time.perf_counter_ns() + duration
        while not times or time.perf_counter_ns() < end:
            feeds = self.samples[(first + len(times)) % len(self.samples)]
            start = time.perf_counter_ns()
            self.session.run(None, feeds)
            times.append(time.perf_counter_ns() - start)
        return [len(times), *times]

    def outputs(self, sample: int) -> list[object]:
        """Their number, and each as a .npy file, or as "" if it is no tensor."""
        files: list[object] = []
        for value in self.session.run(None, self.samples[sample]):
            file = io.BytesIO()
            if isinstance(value, self.numpy.ndarray):
                self.numpy.save(file, value.astype(str) if value.dtype == object else value)
            files.append(file.getvalue())
        return [len(files), *files]

    def rest(self) -> list[object]:
        """Its workers spin on after a run, and would slow the next engine."""
        for _ in range(500):
            before = time.process_time()
            time.sleep(0.01)
            if time.process_time() - before < 0.001:
                break
        return []


def main() -> None:
    # The current folder may hold anything.
    sys.path[:] = filter(None, sys.path)
    peer = Peer()
    while True:
        request = json.loads(receive())
        try:
            answer = ["", *getattr(peer, request.pop("do"))(**request)]
        except Exception as error:
            answer = [str(error) or type(error).__name__]
        for message in answer:
            send(message)
        _channel.flush()


# Pellucid has ended, as at its timeout, and has said why.
with contextlib.suppress(ConnectionError):
    main()
os._exit(0)
