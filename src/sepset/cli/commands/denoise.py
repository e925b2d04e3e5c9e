"""The command `sepset denoise`."""

from pathlib import Path
from typing import Annotated

from sepset.cli.signatures import Argument, Option
from sepset.formats.images import read_image, write_image
from sepset.inference.decoding.denoising import DEFAULT_SMOOTHNESS, two_tones


def denoise(
    picture: Annotated[Path, Argument(metavar="IN", help="A noisy picture that should have two tones.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="Where to write the clean picture.")
    ],
    smoothness: Annotated[
        float, Option(metavar="WEIGHT", help="The log-reward for equal neighbours. More removes more.")
    ] = DEFAULT_SMOOTHNESS,
) -> None:
    """Clean a two-tone picture by a graph cut."""
    write_image(two_tones(read_image(picture), smoothness), output)
