"""Decide on image files with an exported model, without torch or cmr-verify.

pip install onnxruntime pillow
python classify.py model.onnx photo.jpg ...
"""

import json
import re
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def pixels(path: str, size: int) -> np.ndarray:
    """The picture as training saw it: upright, on white, and resized as a whole."""
    stored = Image.open(path)
    if stored.mode.startswith(("I", "F")) or re.search(";16[BLN]", str(stored.tile)):
        sys.exit(f"{path} has more than 8 bits a channel")
    colours = ImageOps.exif_transpose(stored).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", colours.size, "white"), colours).convert("RGB")
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))


def main(model: str, *paths: str) -> None:
    """Print the class of each image, and whether a calibrated model flags it."""
    session = onnxruntime.InferenceSession(model)
    label = session.get_modelmeta().custom_metadata_map
    ((column, size),) = json.loads(label["image_sizes"]).items()
    tasks, names = np.array(json.loads(label["tasks"])), [o.name for o in session.get_outputs()]
    for path in paths:
        outputs = session.run(names, {f"{column}:pixels": pixels(path, size)[None]})
        said = {name: values[0] for name, values in zip(names, outputs, strict=True)}
        print(path, *tasks[said["tasks"]], *([] if said.get("safe", True) else ["NOT SAFE"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
