"""optimum's feature extraction: MiniLM's state for the first token of eight sentences."""

from harness import SENTENCES, load_with_optimum, report
from optimum.onnxruntime import ORTModelForFeatureExtraction

model, tokenizer = load_with_optimum(
    ORTModelForFeatureExtraction, "sentence-transformers/all-MiniLM-L6-v2"
)
batch = tokenizer(SENTENCES, padding=True, return_tensors="pt")
report(lambda: model(**batch), lambda result: result.last_hidden_state[:, 0].tolist())
