"""The loop of a language model on llama.cpp, through the C interface of llama-cpp-python."""

import ctypes
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import BenchmarkError
from bench.language.decoders import Logits

_SILENT = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)(lambda *_: None)


def _free(llama: Any, batch: Any, context: Any, model: Any) -> None:
    llama.llama_batch_free(batch)
    llama.llama_free(context)
    llama.llama_model_free(model)


class Llama:
    """It has its own defaults, among them a cache in float16, but for the threads and sizes."""

    def __init__(
        self, llama: Any, folder: Path, threads: int, capacity: int, *, flash_attention: bool
    ) -> None:
        llama.llama_log_set(_SILENT, None)
        llama.llama_backend_init()
        path = folder / "model.gguf"
        model = llama.llama_model_load_from_file(bytes(path), llama.llama_model_default_params())
        if not model:
            raise BenchmarkError(f"llama.cpp cannot load {path}")
        settings = llama.llama_context_default_params()
        settings.n_ctx = settings.n_batch = capacity
        settings.n_threads = settings.n_threads_batch = threads
        settings.flash_attn_type = int(flash_attention)
        self._llama, self._length = llama, 0
        self._context = llama.llama_init_from_model(model, settings)
        if not self._context:
            raise BenchmarkError(f"llama.cpp cannot make a context of {capacity} tokens")
        self._batch = llama.llama_batch_init(capacity, 0, 1)
        weakref.finalize(self, _free, llama, self._batch, self._context, model)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        head_size = llama.llama_model_n_embd(model) // llama.llama_model_n_head(model)
        heads = llama.llama_model_n_layer(model) * llama.llama_model_n_head_kv(model)
        self._cache_bytes: int = 2 * 2 * heads * head_size * llama.llama_n_ctx(self._context)
        for i in range(capacity):
            self._batch.n_seq_id[i], self._batch.seq_id[i][0], self._batch.logits[i] = 1, 0, True

    def start(self, prompt: Sequence[int]) -> Logits:
        self._llama.llama_memory_clear(self._llama.llama_get_memory(self._context), False)
        self._length = 0
        return self._run(prompt)

    def step(self, token: int) -> Logits:
        return self._run([token])

    def cache_bytes(self) -> int:
        return self._cache_bytes

    def save(self) -> Any:
        state = (ctypes.c_uint8 * self._llama.llama_state_seq_get_size(self._context, 0))()
        self._llama.llama_state_seq_get_data(self._context, state, len(state), 0)
        return self._length, state

    def restore(self, saved: Any) -> None:
        self._length, state = saved
        if not self._llama.llama_state_seq_set_data(self._context, state, len(state), 0):
            raise BenchmarkError("llama.cpp cannot restore its cache")

    def _run(self, tokens: Sequence[int]) -> Logits:
        batch = self._batch
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i] = token, self._length + i
        self._length += len(tokens)
        if status := self._llama.llama_decode(self._context, batch):
            raise BenchmarkError(f"llama.cpp failed with status {status}")
        logits = self._llama.llama_get_logits(self._context)
        return np.ctypeslib.as_array(logits, (len(tokens), self._vocabulary))
