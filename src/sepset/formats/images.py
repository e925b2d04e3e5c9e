"""Pictures as arrays of shape (height, width, channels), through Pillow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.runtime.errors import FormatError
from sepset.runtime.extras import require_extra
from sepset.runtime.files import PathLike, cause_of, replacing

# The modes that Pillow takes back from an array as they were.
_PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", "I", "F", "I;16", "I;16B", "I;16L")


def read_image(path: PathLike) -> NDArray[Any]:
    """A picture, upright. Palettes and other colour spaces become RGB, with alpha if they have any."""
    require_extra("PIL", "plot")
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as opened:
            if getattr(opened, "n_frames", 1) > 1 and opened.format != "MPO":
                raise ValueError("it has several frames")
            image = ImageOps.exif_transpose(opened)
            if image.mode not in _PLAIN_MODES or "transparency" in image.info:
                image = image.convert("RGBA" if image.has_transparency_data else "RGB")
            pixels = np.atleast_3d(np.asarray(image))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise FormatError(f"{path}: cannot be read as a picture: {cause_of(error)}") from None
    if image.mode in ("LA", "RGBA"):
        pixels = pixels * (pixels[..., -1:] > 0)  # A colour that cannot be seen is no part of the picture.
    if not np.isfinite(pixels).all():
        raise FormatError(f"{path}: has pixels that are not finite")
    return pixels


def write_image(pixels: NDArray[Any], path: PathLike) -> None:
    """Write a picture in the format that its extension names. A failure leaves any old file as it was."""
    from PIL import Image

    with replacing(path) as draft:
        try:
            Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(draft)
        except (ValueError, KeyError) as error:
            raise FormatError(f"{path}: cannot be written: {error}") from None
