"""optimum's causal generation: DistilGPT2 writes 24 tokens with three beams."""

from harness import SENTENCES, load_with_optimum, report
from optimum.onnxruntime import ORTModelForCausalLM

model, tokenizer = load_with_optimum(ORTModelForCausalLM, "distilbert/distilgpt2")
prompt = tokenizer(SENTENCES[0], return_tensors="pt")
search = {"num_beams": 3, "min_new_tokens": 24, "max_new_tokens": 24, "no_repeat_ngram_size": 2}
report(
    lambda: model.generate(**prompt, **search, pad_token_id=tokenizer.eos_token_id),
    lambda tokens: tokenizer.decode(tokens[0]),
)
