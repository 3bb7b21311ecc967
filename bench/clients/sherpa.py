"""sherpa-onnx's native programs. Each is timed as a whole, with its start and its loading."""

import re
import shutil
import wave
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pellucid
from bench.clients import files
from bench.clients.processes import ONNXRUNTIME, ROOT, Outcome, Turn

_PROGRAMS = ROOT / ".venv-genai/bin"
_TEXT = (
    "The ferry leaves at dawn, unless the wind turns north. The harbour master objects. "
    "Unless the harbour master objects, the ferry leaves the harbour at dawn and turns north. "
    "The wind turns. At dawn the master leaves the ferry, and the wind leaves the harbour. "
    "The north wind turns the leaves at dawn. The ferry master objects unless the wind turns."
)
_PHONEMES = (
    "the ðə, ferry fˈɛɹi, leaves lˈiːvz, at æt, dawn dˈɔːn, unless ʌnlˈɛs, wind wˈɪnd, and ænd, "  # noqa: RUF001
    "turns tˈɜːnz, north nˈɔːɹθ, harbour hˈɑːɹbɚ, master mˈæstɚ, objects əbdʒˈɛkts"  # noqa: RUF001
)
_DETECTOR_RATE = 16000
_REPETITIONS = 25


def synthesize(turn: Turn) -> Outcome:
    """Seven sentences in a piper voice, without its noise."""
    lexicon, speech = turn.folder / "lexicon.txt", turn.folder / "speech.wav"
    entries = (entry.split() for entry in _PHONEMES.split(", "))
    lexicon.write_text("".join(f"{word} {' '.join(sounds)}\n" for word, sounds in entries), "utf-8")
    speech.unlink(missing_ok=True)
    options = {
        "vits-model": files.PIPER / "model.onnx",
        "vits-tokens": files.PIPER / "tokens.txt",
        "vits-lexicon": lexicon,
        "vits-noise-scale": 0,
        "vits-noise-scale-w": 0,
        "tts-silence-scale": 1,
        "num-threads": turn.threads,
        "output-filename": speech,
    }
    _, seconds = _start(turn, "sherpa-onnx-offline-tts", options, _TEXT)
    return Outcome(_read(speech)[0], seconds)


def detect_voice(turn: Turn) -> Outcome:
    """The spans of speech that silero finds in 25 repetitions of those, with pauses."""
    recording = turn.folder / "recording.wav"
    if not recording.exists():
        synthesize(Turn(ONNXRUNTIME, 1, turn.folder))
        _record(*_read(turn.folder / "speech.wav"), recording)
    options = {"silero-vad-model": files.SILERO / "model.onnx", "vad-num-threads": turn.threads}
    printed, seconds = _start(turn, "sherpa-onnx-vad", options, recording, turn.folder / "kept.wav")
    return Outcome(re.findall(r"^[\d.]+ -- [\d.]+$", printed, re.MULTILINE), seconds)


def _start(turn: Turn, name: str, options: dict[str, Any], *rest: str | Path) -> tuple[str, float]:
    program = _PROGRAMS / name
    if turn.engine != ONNXRUNTIME:
        # It looks beside itself for a library, if its package is not where it expects.
        program = Path(shutil.copy(program, turn.folder))
        if not (library := turn.folder / "libonnxruntime.so").exists():
            library.symlink_to(pellucid.get_library_path())
    return turn.start([program, *(f"--{key}={value}" for key, value in options.items()), *rest])


def _read(path: Path) -> tuple[NDArray[np.float64], int]:
    with wave.open(str(path)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        return samples.astype(np.float64), file.getframerate()


def _record(speech: NDArray[np.float64], rate: int, path: Path) -> None:
    places = np.arange(0, speech.size, rate / _DETECTOR_RATE)
    resampled = np.interp(places, np.arange(speech.size), speech)
    pauses = (np.zeros(_DETECTOR_RATE + 1000 * i) for i in range(_REPETITIONS))
    sound = np.concatenate([part for pause in pauses for part in (resampled, pause)])
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, _DETECTOR_RATE, 0, "NONE", ""))
        file.writeframes(sound.astype(np.int16).tobytes())
