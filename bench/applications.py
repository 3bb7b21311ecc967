"""Runs a published package that is written for onnxruntime, and prints its answer as JSON.

Needs scripts/requirements/export.txt and applications.txt, which leave onnxruntime out.
"""

import argparse
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

LINES = ["The ferry leaves at dawn", "Platform 9, gate 42", "Mind the harbour master"]


def read_text(folder: Path) -> Any:
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    page = Image.new("RGB", (640, 300), "white")
    for row, line in enumerate(LINES):
        font = ImageFont.load_default(44 - 6 * row)
        ImageDraw.Draw(page).text((30, 30 + 85 * row), line, "black", font)
    result = RapidOCR()(np.array(page))
    return {"labels": result.txts, "boxes": result.boxes.tolist(), "scores": result.scores}


def identify_files(folder: Path) -> Any:
    from magika import Magika

    results = Magika().identify_paths(sorted(folder.iterdir()))
    return {"labels": [r.output.label for r in results], "scores": [r.score for r in results]}


def find_speech(folder: Path) -> Any:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    sound = torch.from_numpy(np.load(folder / "speech.npy"))
    model = load_silero_vad(onnx=True)
    spans = get_speech_timestamps(sound, model)
    return {"labels": spans, "scores": model.audio_forward(sound, 16000)[0].tolist()}


APPLICATIONS = {"rapidocr": read_text, "magika": identify_files, "silero-vad": find_speech}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=APPLICATIONS)
    parser.add_argument("engine", choices=["pellucid", "onnxruntime"])
    parser.add_argument("folder", type=Path, help="files to identify, or speech.npy at 16 kHz")
    arguments = parser.parse_args()
    if arguments.engine == "pellucid":
        import pellucid

        if importlib.util.find_spec("onnxruntime") is not None:
            sys.exit("onnxruntime is installed here, so the answer would prove nothing")
        pellucid.replace_onnxruntime()
    print(json.dumps(APPLICATIONS[arguments.name](arguments.folder)))


if __name__ == "__main__":
    main()
