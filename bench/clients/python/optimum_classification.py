"""optimum's sequence classification: how well each of eight sentences answers a question."""

from harness import SENTENCES, load_with_optimum, report
from optimum.onnxruntime import ORTModelForSequenceClassification

model, tokenizer = load_with_optimum(
    ORTModelForSequenceClassification, "cross-encoder/ms-marco-MiniLM-L6-v2"
)
questions = ["Why does bread rise?"] * len(SENTENCES)
batch = tokenizer(questions, SENTENCES, padding=True, return_tensors="pt")
report(lambda: model(**batch), lambda result: result.logits[:, 0].tolist())
