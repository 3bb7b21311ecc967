"""Pellucid as a tenant of a server, beside onnxruntime."""
