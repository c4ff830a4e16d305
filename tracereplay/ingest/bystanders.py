"""The files that lie beside logs in a folder. They are counted, and not reported."""

import re
from pathlib import Path

from tracereplay.ingest.document import Document
from tracereplay.ingest.kernel_file import RESULTS_FILE
from tracereplay.model.base import words

# Never a log, and so never opened.
_ASSETS = words(
    ".css .js .map .png .jpg .jpeg .gif .svg .ico .woff .woff2 .ttf .pdf .so .o .pyc .pt "
    ".safetensors "
    ".npy .lock .ninja"
)
_SOURCES = words(".py .cu .cuh .cpp .h .sh .md .rst .yaml .yml .toml .ini .cfg")
_NOTES = re.compile(
    r"index|summary|summaries|manifest|metadata|logs|\w*config\w*|pass_at_k\w*|level_\w+_prompt"
)
_CODE = re.compile(r"ModelNew|kernel_code")


def is_asset(path: Path) -> bool:
    return path.suffix.lower() in _ASSETS


def is_bystander(document: Document) -> bool:
    """Whatever else no reader knows may be a damaged log, and is reported."""
    path, first = Path(document.source), document.first_value
    if path.suffix.lower() in _SOURCES or _NOTES.fullmatch(path.stem.lower()):
        return True
    if path.name == RESULTS_FILE:
        return first is not None
    if path.suffix.lower() in (".html", ".htm"):
        return "<a " in document.text and "</html>" in document.text
    is_data = isinstance(first, dict) and document.text.count("}\n{") > 0
    return is_data and not _CODE.search(document.text)
