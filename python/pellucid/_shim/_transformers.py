"""`onnxruntime.transformers` where onnxruntime is not installed. It holds `io_binding_helper`."""
