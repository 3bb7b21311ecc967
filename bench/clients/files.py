"""Where the clients' models are."""

from bench.catalog import FOLDER
from bench.language import files as language

SMOLLM2 = language.folder_in(FOLDER) / language.smollm2("135M", "int4")
PIPER = FOLDER / "clients/piper"
SILERO = FOLDER / "clients/silero"
TOKENIZING_MINILM = FOLDER / "clients/tokenizing_minilm"
