"""The suite `language`: generating text, beside onnxruntime and llama.cpp."""
