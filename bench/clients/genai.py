"""onnxruntime-genai has SmolLM2 answer a question. The argument is the number of threads."""

import json
import sys
import time

import onnxruntime_genai as genai

from bench.clients import files

_QUESTION = "List the numbers from 1 to 40, like this: 1, 2, 3, 4, 5, 6"
_NEW_TOKENS = 64


def generate(model: genai.Model, question: str, count: int) -> str:
    tokenizer = genai.Tokenizer(model)
    prompt = tokenizer.encode(question)
    settings = genai.GeneratorParams(model)
    length = len(prompt) + count
    settings.set_search_options(do_sample=False, min_length=length, max_length=length)
    generator = genai.Generator(model, settings)
    generator.append_tokens(prompt)
    while not generator.is_done():
        generator.generate_next_token()
    return str(tokenizer.decode(generator.get_sequence(0)[len(prompt) :]))


def main() -> None:
    config = genai.Config(str(files.SMOLLM2))
    threads = {"session_options": {"intra_op_num_threads": int(sys.argv[1])}}
    config.overlay(json.dumps({"model": {"decoder": threads}}))
    model = genai.Model(config)
    # Weights may be packed in the first run. The timed one has only lengths that are new.
    generate(model, "Say hello", 2)
    began = time.perf_counter()
    answer = generate(model, _QUESTION, _NEW_TOKENS)
    print(json.dumps({"answer": answer, "seconds": time.perf_counter() - began}))


if __name__ == "__main__":
    main()
