"""Pictures as arrays of shape (height, width, channels), through Pillow."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.runtime.errors import FormatError
from sepset.runtime.extras import require_extra
from sepset.runtime.files import PathLike, cause_of, replacing, write_error

# The modes that Pillow takes back from an array as they were.
_DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L")
_PLAIN_MODES = ("1", "L", "LA", "RGB", "RGBA", *_DEEP_MODES)
# TIFF holds any depth. For all but these, Pillow would clip a deep picture to 0-255 or refuse it.
_16_BIT_FORMATS = ("PNG", "PPM", "JPEG2000")


def read_image(path: PathLike) -> NDArray[Any]:
    """A picture, upright. Palettes and other colour spaces become RGB, with alpha if they have any."""
    require_extra("PIL", "plot")
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as opened:
            if getattr(opened, "n_frames", 1) > 1 and opened.format != "MPO":
                raise ValueError("it has several frames")
            image = ImageOps.exif_transpose(opened)
            key = image.info.get("transparency")
            if image.mode not in _DEEP_MODES and (image.mode not in _PLAIN_MODES or key is not None):
                image = image.convert("RGBA" if image.has_transparency_data else "RGB")
            pixels = np.atleast_3d(np.asarray(image))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise FormatError(f"{path}: cannot be read as a picture: {cause_of(error)}") from None
    if image.mode in _DEEP_MODES and key is not None and (pixels == key).any():
        pixels = np.dstack([_in_8_bits(pixels), 255 * (pixels != key).astype(np.uint8)])
    if pixels.shape[-1] in (2, 4):
        pixels = pixels * (pixels[..., -1:] > 0)  # A colour that cannot be seen is no part of the picture.
    if not np.isfinite(pixels).all():
        raise FormatError(f"{path}: has pixels that are not finite")
    return pixels


def write_image(pixels: NDArray[Any], path: PathLike) -> None:
    """Write a picture in the format that its extension names. A failure leaves any old file as it was."""
    from PIL import Image

    extension = Path(path).suffix.lower()
    if (kind := Image.registered_extensions().get(extension)) not in Image.SAVE:
        raise FormatError(f"{path}: cannot be written: its name must end in a picture format, such as .png")
    pixels = _in_depth_of(kind, pixels)
    # In memory, because Pillow overlooks a partial write to a file. The name tells .j2k from .jp2.
    encoded = BytesIO()
    encoded.name = Path(path).name
    try:
        Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(encoded, lossless=True)
    except (OSError, ValueError) as error:
        raise write_error(path, error) from None
    # Some formats drop alpha without a word, and it may be all that tells the tones apart.
    with suppress(OSError), Image.open(encoded) as saved:  # Pillow writes PDF, but cannot read it.
        shown = saved.convert("RGBA") if saved.mode not in _DEEP_MODES else saved
        if _is_flat(np.asarray(shown)) and not _is_flat(pixels):
            raise FormatError(
                f"{path}: cannot be written: {kind} would make it one flat colour; PNG would not"
            )
    with replacing(path) as draft:
        draft.write_bytes(encoded.getvalue())


def _is_flat(pixels: NDArray[Any]) -> bool:
    return bool((pixels == pixels[0, 0]).all())


def _in_depth_of(kind: str, pixels: NDArray[Any]) -> NDArray[Any]:
    """The picture in as many of its bits as a format holds."""
    if pixels.itemsize == 1 or kind == "TIFF":
        return pixels
    return pixels.astype(np.uint16) if kind in _16_BIT_FORMATS and _is_16_bit(pixels) else _in_8_bits(pixels)


def _is_16_bit(pixels: NDArray[Any]) -> bool:
    return bool(pixels.dtype.kind != "f" and pixels.min() >= 0 and pixels.max() < 2**16)


def _in_8_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Pixels scaled to 8 bits from their type's range. Tones outside it, or close in it, are stretched."""
    low, high = float(pixels.min()), float(pixels.max())
    black, white = 0.0, 65535.0 if _is_16_bit(pixels) else 1.0 if high <= 1 else 255.0
    if low < high and (low < black or high > white or high - low < white / 16):
        black, white = low, high
    shares = np.clip((pixels.astype(float) - black) / (white - black), 0, 1)
    return np.asarray(np.rint(255 * shares), np.uint8)
