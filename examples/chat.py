"""Chats with SmolLM2. One buffer for each layer is both its past and its present.

make language-models
pip install tokenizers
python examples/chat.py models/language/smollm2_135m_int4
"""

import argparse
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import pellucid

CAPACITY = 4096
LONGEST_ANSWER = 300
# So small a model tends to repeat itself. Each earlier use of a token lowers its logit by this.
PENALTY = 0.5
SYSTEM = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM.<|im_end|>\n"
TURN = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


class Model:
    """A folder from onnxruntime-genai's builder, and the tokens that it has read so far."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "genai_config.json").read_text())["model"]
        self.end_of_turn: int = config["eos_token_id"]
        self.length = 0
        self.session = pellucid.InferenceSession(folder / "model.onnx")
        self.binding = self.session.io_binding()
        self.binding.bind_output("logits")

        sizes = config["decoder"]
        shape = 1, sizes["num_key_value_heads"], CAPACITY, sizes["head_size"]
        for layer in range(sizes["num_hidden_layers"]):
            for part in ("key", "value"):
                cache = pellucid.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32))
                self.binding.bind_ortvalue_input(f"past_key_values.{layer}.{part}", cache)
                self.binding.bind_ortvalue_output(f"present.{layer}.{part}", cache)

    def read(self, tokens: list[int]) -> NDArray[np.float32]:
        """Appends the tokens to the cache, and returns the logits of the next one."""
        self.length += len(tokens)
        self.binding.bind_cpu_input("input_ids", np.array([tokens], np.int64))
        self.binding.bind_cpu_input("attention_mask", np.ones((1, self.length), np.int64))
        self.session.run_with_iobinding(self.binding)
        return np.array(self.binding.get_outputs()[0].numpy()[0, -1])


def main() -> None:
    parser = argparse.ArgumentParser(description="Chats with SmolLM2, until the input ends.")
    parser.add_argument("folder", type=Path, help="with model.onnx and tokenizer.json")
    folder = parser.parse_args().folder
    tokenizer, model = Tokenizer.from_file(str(folder / "tokenizer.json")), Model(folder)

    unread = SYSTEM
    while True:
        try:
            prompt = tokenizer.encode(unread + TURN.format(input("> "))).ids
        except EOFError:
            return
        if model.length + len(prompt) + LONGEST_ANSWER > CAPACITY:
            parser.exit(1, "The conversation has filled the cache.\n")
        logits, stream = model.read(prompt), DecodeStream(skip_special_tokens=True)
        uses = np.zeros_like(logits)
        for _ in range(LONGEST_ANSWER):
            token = int((logits - PENALTY * uses).argmax())
            if token == model.end_of_turn:
                break
            print(stream.step(tokenizer, token) or "", end="", flush=True)
            uses[token] += 1
            logits = model.read([token])
        print()
        unread = "<|im_end|>\n"


if __name__ == "__main__":
    main()
