"""Decide on text files with an exported model, without torch or cmr-verify.

pip install onnxruntime tokenizers
python classify.py model.onnx review.txt ...
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer


def main(model: str, *paths: str) -> None:
    """Print the class of each text, and whether a calibrated model flags it."""
    session = onnxruntime.InferenceSession(model)
    label = session.get_modelmeta().custom_metadata_map
    ((column, suffix),) = json.loads(label["tokenizers"]).items()
    tokenizer = Tokenizer.from_file(str(Path(model).with_suffix(suffix)))  # It cuts and pads.
    tasks, names = np.array(json.loads(label["tasks"])), [o.name for o in session.get_outputs()]
    for path in paths:
        tokens = tokenizer.encode(Path(path).read_text("utf-8-sig").strip())
        inputs = {
            f"{column}:input_ids": np.array([tokens.ids], np.int64),
            f"{column}:attention_mask": np.array([tokens.attention_mask], np.int64),
        }
        outputs = session.run(names, inputs)
        said = {name: values[0] for name, values in zip(names, outputs, strict=True)}
        print(path, *tasks[said["tasks"]], *([] if said.get("safe", True) else ["NOT SAFE"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
