"""What the suite runs: a model, the lengths, and the engines that can run it."""

import dataclasses
import functools
import importlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bench.engines import ENGINES
from bench.language import decoders, files, llama

OURS, REFERENCE = "pellucid", "onnxruntime"

# The opening of the Declaration of Independence (1776), Lincoln's Gettysburg Address (1863), and
# the opening of Lewis Carroll's Alice's Adventures in Wonderland (1865): all in the public domain.
_TEXT = Path(__file__).with_name("text.txt")


@dataclass(frozen=True)
class Contender:
    title: str
    package: Callable[[], Any]
    # None for an engine that reads ONNX.
    flash_attention: bool | None = None


def _llama_cpp() -> Any:
    return importlib.import_module("llama_cpp")


CONTENDERS = {
    OURS: Contender("Pellucid", ENGINES[OURS].package),
    REFERENCE: Contender("onnxruntime", ENGINES[REFERENCE].package),
    "llama": Contender("llama.cpp", _llama_cpp, flash_attention=False),
    "llama_flash": Contender("llama.cpp, flash attention", _llama_cpp, flash_attention=True),
}


@dataclass(frozen=True)
class Row:
    name: str
    # Of SmolLM2, or else a folder's name.
    form: str
    kind: Literal["shared", "growing", "encoder"]
    prompt: int
    steps: int
    # Those that have it unless they are named.
    reports: tuple[str, ...]
    # The parts of a generation whose speed is reported.
    parts: tuple[Literal["prompt", "steps", "whole"], ...] = ("steps",)
    engines: tuple[str, ...] = (OURS, REFERENCE)
    # Whether the prompt's cache is computed once, and then restored in each new session.
    resumes: bool = False
    size: str = files.SIZES[0]
    models: Path = Path()

    def folder(self, engine: str = OURS) -> Path:
        form = self.form if CONTENDERS[engine].flash_attention is None else "q4_0"
        name = form if self.kind == "encoder" else files.smollm2(self.size, form)
        return files.folder_in(self.models) / name

    def file_bytes(self, engine: str) -> int:
        paths = self.folder(engine).iterdir()
        return sum(
            path.stat().st_size for path in paths if ".onnx" in path.name or path.suffix == ".gguf"
        )

    def open(self, engine: str, threads: int, capacity: int = 0) -> Any:
        """A new session's Decoder, by default with room for the prompt and the steps."""
        contender, folder = CONTENDERS[engine], self.folder(engine)
        package, capacity = contender.package(), capacity or self.prompt + self.steps
        if (flash := contender.flash_attention) is not None:
            return llama.Llama(package, folder, threads, capacity, flash_attention=flash)
        if self.kind == "shared":
            return decoders.SharedCache(package, folder, threads, capacity)
        if self.kind == "growing":
            return decoders.GrowingCache(package, folder / "model.onnx", threads)
        return decoders.EncoderDecoder(package, folder, threads)

    def text(self) -> list[int]:
        return _tokens_of_text(self.folder() / "tokenizer.json")

    def prompt_tokens(self) -> list[int]:
        """The start of the text, which is repeated if it is too short."""
        return list(itertools.islice(itertools.cycle(self.text()), self.prompt))


@functools.cache
def _tokens_of_text(path: Path) -> list[int]:
    tokenizer = importlib.import_module("tokenizers").Tokenizer.from_file(str(path))
    return list(tokenizer.encode(_TEXT.read_text(encoding="utf-8")).ids)


_TIMED = ("speed", "new_length", "startup")
_EVERY = (*_TIMED, "memory", "accuracy")
_INT4 = Row("int4", "int4", "shared", 384, 128, _EVERY, ("prompt", "steps"), tuple(CONTENDERS))

ROWS = {
    row.name: row
    for row in (
        _INT4,
        dataclasses.replace(
            _INT4,
            name="int4_long",
            prompt=2000,
            steps=32,
            reports=("speed",),
            parts=("steps",),
            resumes=True,
        ),
        Row("float32", "float32", "shared", 384, 128, ("accuracy",), ("prompt", "steps")),
        Row("float16", "float16", "shared", 384, 128, (), ("prompt", "steps")),
        Row("optimum_float32", "optimum_float32", "growing", 32, 200, _TIMED),
        Row("optimum_int8", "optimum_int8", "growing", 32, 200, _EVERY),
        Row("optimum_int4", "optimum_int4", "growing", 32, 200, (*_TIMED, "accuracy")),
        Row("flan_t5", files.FLAN_T5, "encoder", 128, 64, _TIMED[:2], ("whole",)),
        Row("whisper", files.WHISPER, "encoder", 1, 64, _TIMED[:2], ("whole",)),
    )
}
