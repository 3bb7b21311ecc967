"""optimum's sequence-to-sequence generation: T5 translates a sentence with three beams."""

from harness import SENTENCES, load_with_optimum, report
from optimum.onnxruntime import ORTModelForSeq2SeqLM

model, tokenizer = load_with_optimum(ORTModelForSeq2SeqLM, "google-t5/t5-small")
prompt = tokenizer(f"translate English to German: {SENTENCES[1]}", return_tensors="pt")
report(
    lambda: model.generate(**prompt, num_beams=3, max_new_tokens=40),
    lambda tokens: tokenizer.decode(tokens[0], skip_special_tokens=True),
)
