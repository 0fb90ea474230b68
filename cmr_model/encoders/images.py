"""Image files, as a viewer shows them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from cmr_model.core.embedding import BadImage
from cmr_verify import InputError
from cmr_verify.toolkit import read_bytes


def image_bytes(path: Path) -> bytes:
    """The content of a file whose header says that it is an image of 8 bits a channel at most."""
    with _naming(path):
        content = read_bytes(path)
        deep = _is_deep(Image.open(BytesIO(content)))
    if deep:
        hint = "scale it to 8 bits a channel, with the range that suits your data"
        raise BadImage(path, f"{path} has more than 8 bits a channel", hint)
    return content


def open_image(path: Path) -> Image.Image:
    """The picture upright, and on white where it is transparent."""
    with _naming(path):
        colours = ImageOps.exif_transpose(Image.open(BytesIO(image_bytes(path)))).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", colours.size, "white"), colours).convert("RGB")


def _is_deep(image: ImageFile.ImageFile) -> bool:
    """Pillow has no mode for deep colour. It keeps the high bytes, and only its decoder knows."""
    if isinstance(image, TiffImageFile):
        return bool(max(image.tag_v2.get(BITSPERSAMPLE, (1,))) > 8)
    for codec, _, _, arguments in image.tile:
        if codec.startswith("ppm") and isinstance(arguments, tuple):
            return bool(arguments[-1] > 255)  # the largest value
        if re.search(r";16[BLN]", str(arguments)):
            return True
    return image.mode.startswith(("I", "F"))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise BadImage(path, error.message, error.hint) from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "not an image" if isinstance(error, UnidentifiedImageError) else error
        raise BadImage(path, f"cannot read {path}: {cause}") from None
