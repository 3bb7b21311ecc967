"""optimum's speech recognition: Whisper writes down a sentence that a piper voice has spoken."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from harness import cached, load_with_optimum, report
from huggingface_hub import hf_hub_download
from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
from scipy.signal import resample_poly

RATE = 16_000
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "The train to the coast leaves at noon."
PHONEMES = "ðə tɹˈeɪn tə ðə kˈoʊst lˈiːvz æt nˈuːn."  # noqa: RUF001


def speak(folder: Path) -> None:
    model, about = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    voice = json.loads(Path(about).read_text(encoding="utf-8"))
    ids = [voice["phoneme_id_map"][symbol][0] for symbol in f"^_{'_'.join(PHONEMES)}_$"]
    feeds = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),  # At the usual pace, without noise.
    }
    sound = onnxruntime.InferenceSession(model).run(None, feeds)[0].ravel()
    np.save(folder / "sound.npy", resample_poly(sound, RATE, voice["audio"]["sample_rate"]))


sound = np.load(cached("spoken-sentence", speak) / "sound.npy")
model, processor = load_with_optimum(ORTModelForSpeechSeq2Seq, "openai/whisper-tiny")
features = processor(sound, sampling_rate=RATE, return_tensors="pt")
report(
    lambda: model.generate(**features, language="en", task="transcribe", max_new_tokens=40),
    lambda tokens: processor.decode(tokens[0], skip_special_tokens=True),
)
