"""Programs written for onnxruntime, run unedited on it and on Pellucid."""
