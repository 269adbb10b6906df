"""Drawings of signs: reading them, and which belong to which family."""

import re
from pathlib import Path

import cv2
import msgspec
import numpy as np

from tsdetect.config import shipped
from tsdetect.errors import TsdetectError

BACKGROUND_TOLERANCE = 24


class Members(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """File stems of one family's drawings. The namer never reports the `unnamed`."""

    named: tuple[str, ...] = ()
    unnamed: tuple[str, ...] = ()


class Catalogue(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Which drawings look like which family; see `configs/pictograms.yaml`."""

    families: dict[str, Members]
    borderline: tuple[str, ...] = ()

    def files(self, folder: Path) -> dict[str, list[Path]]:
        """Each family's drawings, as far as `folder` has them."""
        present = _drawings_in(folder)
        return {
            family: [present[stem] for stem in members.named + members.unnamed if stem in present]
            for family, members in self.families.items()
        }


def load_catalogue() -> Catalogue:
    text = (shipped("configs") / "pictograms.yaml").read_bytes()
    return msgspec.yaml.decode(text, type=Catalogue)


def sign_name(stem: str) -> str:
    """A drawing's file stem without its national variant."""
    return re.sub(r"--g\d+$", "", stem)


def _drawings_in(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise TsdetectError(f"{folder}: no such folder; give the folder of the pictograms")
    paths = sorted(folder.glob("[!.]*"))
    return {path.stem: path for path in paths if path.suffix.lower() in (".svg", ".png")}


def load_pictogram(path: Path | str, size: int = 128) -> np.ndarray:
    """The drawing as BGRA uint8 (straight alpha), trimmed to the sign, its longer side `size`."""
    path = Path(path)
    if not path.is_file():
        raise TsdetectError(f"{path}: no such drawing; give an SVG or PNG file")
    data = _render_svg(path, 2 * size) if path.suffix.lower() == ".svg" else path.read_bytes()
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) if data else None
    if image is None:
        raise TsdetectError(f"{path} is not a picture; give an SVG or PNG file")
    if image.dtype == np.uint16:
        image = (image // 256).astype(np.uint8)
    if image.ndim == 2 or image.shape[2] == 3:
        image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGRA if image.ndim == 2 else cv2.COLOR_BGR2BGRA)
    if image[..., 3].min() == 255:
        image[..., 3] = _outline_on_plain_ground(image[..., :3])
    left, top, width, height = cv2.boundingRect((image[..., 3] > 127).astype(np.uint8))
    if min(width, height) < 8:
        raise TsdetectError(f"{path} shows no sign; draw one on a clear or plain background")
    scale = size / max(width, height)
    shape = max(round(width * scale), 1), max(round(height * scale), 1)
    sign = cv2.cvtColor(image[top : top + height, left : left + width], cv2.COLOR_RGBA2mRGBA)
    sign = cv2.resize(sign, shape, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    return cv2.cvtColor(sign, cv2.COLOR_mRGBA2RGBA)


def _render_svg(path: Path, size: int) -> bytes:
    try:
        import resvg_py
    except ImportError:
        raise TsdetectError(
            f"reading {path.name} needs resvg-py: pip install resvg-py, or give a PNG"
        ) from None
    try:
        has_text = b"<text" in path.read_bytes()
        return bytes(
            resvg_py.svg_to_bytes(
                svg_path=str(path), width=size, dpi=96, skip_system_fonts=not has_text
            )
        )
    except ValueError as error:
        raise TsdetectError(f"{path} is not a valid SVG ({error}); export it again") from None


def _outline_on_plain_ground(image: np.ndarray) -> np.ndarray:
    """Alpha for an opaque picture: the hull of what differs from the colour of its corners."""
    corners = image[[0, 0, -1, -1], [0, -1, 0, -1]].astype(int)
    ground = np.median(corners, axis=0)
    plain = np.abs(corners - ground).max() <= BACKGROUND_TOLERANCE
    # A strong colour in all four corners is a rectangular sign that fills the picture.
    differs = (np.abs(image - ground).max(axis=2) > BACKGROUND_TOLERANCE).astype(np.uint8)
    alpha = np.zeros(image.shape[:2], np.uint8)
    if differs.any():
        cv2.fillConvexPoly(alpha, cv2.convexHull(cv2.findNonZero(differs)), 255)
        if not plain or (np.ptp(ground) > 80 and image[differs > 0].std(axis=0).max() < 40):
            alpha[:] = 255
    return alpha
