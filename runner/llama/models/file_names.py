"""Naming conventions of GGUF files."""

import re
from pathlib import Path

SHARD_PATTERN = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
QUANTISATION_PATTERN = re.compile(r"(?i)(?<![a-z\d])(?:(?:UD-)?[IT]?Q\d\w*|B?F(?:16|32)|(?:MX|NV)FP4\w*)(?![a-z\d])")
# Mirrors gguf_filename_is_model in llama.cpp's common/download.cpp. Full models have "-MTP-" in upper case.
_DRAFT_HEAD = r"(?:mtp|eagle3|dflash|dspark)-[^/]*$"
_AUXILIARY_FILE_PATTERN = re.compile(rf"(?i:mmproj|(?:^|/){_DRAFT_HEAD})|{_DRAFT_HEAD}")


def is_auxiliary_file(name: str) -> bool:
    """Return whether a file name denotes a projector, a draft head or an importance matrix instead of a model."""
    is_imatrix = "imatrix" in Path(name).name and not QUANTISATION_PATTERN.search(Path(name).name)
    return is_imatrix or bool(_AUXILIARY_FILE_PATTERN.search(name))
