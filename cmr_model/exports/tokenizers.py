"""The tokenizer files that go beside the ONNX file of a model of texts."""

from collections.abc import Iterator
from pathlib import Path

from cmr_model.core import flags
from cmr_model.core.embedding import on_device
from cmr_model.core.outputs import require_replaceable
from cmr_model.data.columns import Text
from cmr_model.model.rule_model import RuleModel
from cmr_verify.toolkit import write_atomically


def suffixes(model: RuleModel) -> dict[Text, str]:
    """For each column of texts of the `model`, what its file has in place of `.onnx`."""
    inputs = model.reader.schema.having("input") if model.reader.schema else ()
    texts = enumerate((column for column in inputs if isinstance(column, Text)), 1)
    return {column: f".tokenizer{f'-{at}' * (at > 1)}.json" for at, column in texts}


def write_tokenizers(model: RuleModel, graph: Path) -> None:
    """Beside the file of the `model`'s `graph`."""
    for path, content in _files(model, graph):
        require_replaceable(path, '"truncation"', flags.output, "tokenizer", within=40)
        write_atomically(path, content)


def tokenizer_faults(model: RuleModel, graph: Path) -> Iterator[str]:
    """How the files beside that of the `graph` differ from the `model`'s tokenizers."""
    for path, content in _files(model, graph):
        if not path.is_file():
            yield f"its tokenizer, {path.name}, is not beside it"
        elif path.read_bytes() != content:
            yield f"{path.name} is not the run's tokenizer"


def _files(model: RuleModel, graph: Path) -> Iterator[tuple[Path, bytes]]:
    for column, suffix in suffixes(model).items():
        with on_device("cpu"):
            content = column.load().backbone.tokenizer_file()
        yield graph.with_suffix(suffix), content.encode()
