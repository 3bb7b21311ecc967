"""sentence-transformers with its ONNX back end: MiniLM's embeddings of 32 sentences."""

from pathlib import Path

from harness import SENTENCES, cached, report, session_options
from sentence_transformers import SentenceTransformer


def export(folder: Path) -> None:
    repository = "sentence-transformers/all-MiniLM-L6-v2"
    exported = SentenceTransformer(repository, backend="onnx", model_kwargs={"export": True})
    exported.save_pretrained(str(folder))


settings = {"provider": "CPUExecutionProvider", "session_options": session_options()}
folder = cached("sentence-transformers-all-MiniLM-L6-v2", export)
model = SentenceTransformer(str(folder), backend="onnx", model_kwargs=settings)
report(lambda: model.encode(SENTENCES * 4), lambda vectors: vectors[: len(SENTENCES)].tolist())
