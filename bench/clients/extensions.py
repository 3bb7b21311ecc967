"""onnxruntime-extensions: its tokenizer in front of MiniLM, and an operator written in Python.

The argument is the number of threads.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import onnxruntime
from onnxruntime_extensions import PyCustomOpDef, get_library_path, onnx_op

from bench.clients import files

_TEXT = Path(__file__).parents[1] / "language/text.txt"
_WORD_LENGTHS = """
<ir_version: 10, opset_import: ["" : 21, "ai.onnx.contrib" : 1]>
measure (string[n] words) => (string[n] loud, int64[n] squares) {
    loud = ai.onnx.contrib.StringUpper (words)
    lengths = ai.onnx.contrib.CountLetters (loud)
    squares = Mul (lengths, lengths)
}
"""


def count_letters(words: Any) -> Any:
    return np.array([len(word) for word in words], np.int64)


def main() -> None:
    types = {"inputs": [PyCustomOpDef.dt_string], "outputs": [PyCustomOpDef.dt_int64]}
    onnx_op(op_type="CountLetters", **types)(count_letters)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(sys.argv[1])
    options.register_custom_ops_library(get_library_path())

    words = _TEXT.read_text("utf-8").split()
    measure = onnx.parser.parse_model(_WORD_LENGTHS).SerializeToString()
    loud, squares = onnxruntime.InferenceSession(measure, options).run(None, {"words": words[:9]})

    session = onnxruntime.InferenceSession(files.TOKENIZING_MINILM / "model.onnx", options)
    session.run(None, {"text": ["A first run."]})
    # Each has another length.
    passages = [" ".join(words[count : 2 * count]) for count in range(8, 72, 2)]
    began = time.perf_counter()
    states = [session.run(None, {"text": [passage]})[0][0, 0].tolist() for passage in passages]
    seconds = time.perf_counter() - began
    answer = {"loud": loud.tolist(), "squares": squares.tolist(), "states": states}
    print(json.dumps({"answer": answer, "seconds": seconds}))


if __name__ == "__main__":
    main()
