"""On `sys.path` after `replace_onnxruntime()`, which `multiprocessing` hands to its workers."""
