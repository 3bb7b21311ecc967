"""Writes the files of docs/tutorial.md: a trained MiniLM, and texts as its inputs.

pip install huggingface_hub tokenizers
python examples/tutorial_files.py
"""

import shutil
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SAMPLES = 32

shutil.copyfile(hf_hub_download(REPOSITORY, "onnx/model.onnx"), "minilm.onnx")
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.no_padding()

# Paragraphs of Python's own manual stand in for a service's requests.
paragraphs = [text for topic in topics.values() for text in topic.split("\n\n") if len(text) > 200]
Path("samples").mkdir(exist_ok=True)
for number in range(SAMPLES):
    ids = np.array([tokenizer.encode(paragraphs[number * len(paragraphs) // SAMPLES]).ids])
    np.savez(
        f"samples/{number:02}.npz",
        input_ids=ids,
        attention_mask=np.ones_like(ids),
        token_type_ids=np.zeros_like(ids),
    )
print(f"wrote minilm.onnx and {SAMPLES} samples")
