"""Writes SmolLM2 with onnxruntime-genai's builder, and for llama.cpp. Existing files are kept.

Needs scripts/requirements/export.txt and genai.txt.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gguf
import huggingface_hub
import transformers

from bench.language import files

# The builder's precision and provider. For the CPU it writes no float16 attention.
_FORMS = {"int4": ("int4", "cpu"), "float32": ("fp32", "cpu"), "float16": ("fp16", "webgpu")}


def download(size: str) -> str:
    patterns = ["*.json", "*.txt", "model.safetensors"]
    return str(
        huggingface_hub.snapshot_download(files.smollm2_repository(size), allow_patterns=patterns)
    )


def build(size: str, form: str, target: Path) -> None:
    precision, provider = _FORMS[form]
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        command += ["-i", download(size), "-o", str(target), "-c", cache]
        command += ["-p", precision, "-e", provider, "--extra_options", "hf_token=false"]
        subprocess.run(command, check=True)


def write_gguf(size: str, target: Path) -> None:
    """Every matrix is Q4_0, the tied head too, as in the int4 file. It has no tokenizer."""
    network = transformers.AutoModelForCausalLM.from_pretrained(download(size)).float()
    config, writer = network.config, gguf.GGUFWriter(target / "model.gguf", "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    head_size = config.hidden_size // config.num_attention_heads
    for source, weight in network.named_parameters():
        name, values = names.get_name(source, try_suffixes=(".weight",)), weight.detach().numpy()
        if source.endswith(("q_proj.weight", "k_proj.weight")):
            # transformers rotates the two halves of a head together, and llama.cpp neighbours.
            halves = values.reshape(-1, 2, head_size // 2, config.hidden_size)
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 2:
            q4_0 = gguf.GGMLQuantizationType.Q4_0
            writer.add_tensor(name, gguf.quantize(values, q4_0), raw_dtype=q4_0)
        else:
            writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    folder, size = files.parse_export_arguments(__doc__)
    for form in _FORMS:
        files.write_once(folder / files.smollm2(size, form), partial(build, size, form))
    files.write_once(folder / files.smollm2(size, "q4_0"), partial(write_gguf, size))


if __name__ == "__main__":
    main()
