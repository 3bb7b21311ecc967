"""The loop of a language model on an engine with onnxruntime's interface."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bench.catalog import Feeds

Logits: TypeAlias = NDArray[np.floating[Any]]

_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
_PAST, _PRESENT = "past_key_values", "present"


class Decoder(Protocol):
    """Logits are views of the engine's own output, which the next run may overwrite."""

    def start(self, prompt: Sequence[int]) -> Logits:
        """Empties the cache, and gives a row for each position that the model has logits for."""

    def step(self, token: int) -> Logits:
        """Gives one row."""

    def cache_bytes(self) -> int:
        """The size of the memory that holds the cache."""


class Resumable(Decoder, Protocol):
    def save(self) -> Any:
        """A copy of the cache, which another session of the same engine can restore."""

    def restore(self, saved: Any) -> None: ...


def open_session(package: Any, path: Path, threads: int) -> Any:
    options = package.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return package.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _pasts_of(session: Any) -> list[Any]:
    return [each for each in session.get_inputs() if each.name.startswith(_PAST)]


class SharedCache:
    """A folder from onnxruntime-genai's builder. One buffer is both past and present."""

    def __init__(self, package: Any, folder: Path, threads: int, capacity: int) -> None:
        self._session = open_session(package, folder / "model.onnx", threads)
        self._binding = self._session.io_binding()
        config = json.loads((folder / "genai_config.json").read_text())["model"]
        self._vocabulary, self._length = config["vocab_size"], 0
        self._logits_type = _FLOATS[self._session.get_outputs()[0].type]
        self._logits = np.empty((1, 0, self._vocabulary), self._logits_type)
        self._buffers = []
        for past in _pasts_of(self._session):
            shape = 1, past.shape[1], capacity, config["decoder"]["head_size"]
            # Unlike zeros(), this makes the pages resident now.
            buffer = np.full(shape, 0, _FLOATS[past.type])
            value = package.OrtValue.ortvalue_from_numpy(buffer)
            self._binding.bind_ortvalue_input(past.name, value)
            self._binding.bind_ortvalue_output(past.name.replace(_PAST, _PRESENT), value)
            self._buffers.append(buffer)

    def start(self, prompt: Sequence[int]) -> Logits:
        self._length = 0
        return self._run(prompt)

    def step(self, token: int) -> Logits:
        return self._run([token])

    def repeat(self) -> None:
        """Does the last run again."""
        start = time.perf_counter()
        self._session.run_with_iobinding(self._binding)
        self.run_seconds = time.perf_counter() - start

    def cache_bytes(self) -> int:
        return sum(buffer.nbytes for buffer in self._buffers)

    def save(self) -> Any:
        return self._length, [buffer.copy() for buffer in self._buffers]

    def restore(self, saved: Any) -> None:
        self._length, copies = saved
        for buffer, copy in zip(self._buffers, copies, strict=True):
            buffer[...] = copy

    def _run(self, tokens: Sequence[int]) -> Logits:
        self._length += len(tokens)
        self._inputs = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, self._length), np.int64),
        }
        for name, values in self._inputs.items():
            self._binding.bind_cpu_input(name, values)
        if self._logits.shape[1] != len(tokens):
            logits = self._logits = np.empty((1, len(tokens), self._vocabulary), self._logits_type)
            self._binding.bind_output(
                "logits", "cpu", 0, self._logits_type, logits.shape, logits.ctypes.data
            )
        self.repeat()
        rows: Logits = self._logits[0]
        return rows


class GrowingCache:
    """A decoder from optimum. Each present is fed back as the next past."""

    def __init__(self, package: Any, path: Path, threads: int) -> None:
        self._session = open_session(package, path, threads)
        self._input_names = [each.name for each in self._session.get_inputs()]
        self._empty: Feeds = {
            past.name: np.zeros((1, past.shape[1], 0, past.shape[3]), _FLOATS[past.type])
            for past in _pasts_of(self._session)
        }
        self._outputs = ["logits", *(name.replace(_PAST, _PRESENT) for name in self._empty)]
        self._cache, self._length = dict(self._empty), 0
        self._fixed: Feeds = {}

    def start(self, prompt: Sequence[int]) -> Logits:
        self._cache, self._length = dict(self._empty), 0
        return self._run(prompt)

    def step(self, token: int) -> Logits:
        return self._run([token])

    def repeat(self) -> Any:
        """Does the last run again."""
        start = time.perf_counter()
        outputs = self._session.run(self._outputs, self._feeds)
        self.run_seconds = time.perf_counter() - start
        return outputs

    def cache_bytes(self) -> int:
        return sum(each.nbytes for each in self._cache.values())

    def _run(self, tokens: Sequence[int]) -> Logits:
        past, self._length = self._length, self._length + len(tokens)
        positions = np.arange(past, self._length, dtype=np.int64)
        known: Feeds = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, self._length), np.int64),
            "position_ids": positions[np.newaxis],
            "cache_position": positions,
            "use_cache_branch": np.array([past > 0]),
        }
        known |= self._fixed | self._cache
        self._feeds = {name: known[name] for name in self._input_names}
        logits, *presents = self.repeat()
        for name, present in zip(self._empty, presents, strict=True):
            # Only the first run computes the keys and values of the encoder's output.
            if past == 0 or ".encoder." not in name:
                self._cache[name] = present
        rows: Logits = logits[0]
        return rows


class EncoderDecoder(GrowingCache):
    """A folder from optimum. The prompt is the encoder's; a model of speech hears seeded noise."""

    def __init__(self, package: Any, folder: Path, threads: int) -> None:
        super().__init__(package, folder / "decoder_model_merged.onnx", threads)
        self._encoder = open_session(package, folder / "encoder_model.onnx", threads)
        config = json.loads((folder / "config.json").read_text())
        self._first_token = config["decoder_start_token_id"]
        self._sound = None
        if bins := config.get("num_mel_bins"):
            shape = 1, bins, 2 * config["max_source_positions"]
            self._sound = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)

    def start(self, prompt: Sequence[int]) -> Logits:
        mask = np.ones((1, len(prompt)), np.int64)
        text = {"input_ids": np.array([prompt], np.int64), "attention_mask": mask}
        feeds = text if self._sound is None else {"input_features": self._sound}
        (encoded,) = self._encoder.run(["last_hidden_state"], feeds)
        self._fixed = {"encoder_hidden_states": encoded, "encoder_attention_mask": mask}
        return super().start([self._first_token])


def continue_greedily(decoder: Decoder, token: int, steps: int) -> list[int]:
    """The tokens after `token`. An end of text does not stop it."""
    tokens = []
    for _ in range(steps):
        token = best_token(decoder.step(token))
        tokens.append(token)
    return tokens


def best_token(logits: Logits) -> int:
    return int(logits[-1].argmax())
