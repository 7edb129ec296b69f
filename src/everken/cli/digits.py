"""Digits for the demo, shown as Omniglot's characters are: dark on white, with a margin."""

import numpy as np
from PIL import Image, ImageDraw

# Each digit's pen strokes, as points in a box 6 wide and 10 high.
_STROKES: list[list[list[tuple[float, float]]]] = [
    [[(3, 0), (0.5, 2), (0.5, 8), (3, 10), (5.5, 8), (5.5, 2), (3, 0)]],
    [[(1.5, 2), (3.5, 0)], [(3.5, 0), (3.3, 5), (3.2, 10)]],
    [[(0.5, 2), (3, 0), (5.3, 2.5), (3, 6.5), (0.5, 10)], [(0.5, 10), (6, 10)]],
    [[(0.7, 1), (3, 0), (5, 2.3), (2.5, 4.7)], [(2.5, 4.7), (5.5, 7), (3, 10), (0.5, 9)]],
    [[(3, 0), (0, 6.5)], [(0, 6.5), (6, 6.5)], [(4.5, 2), (4.5, 10)]],
    [[(5.5, 0), (1, 0)], [(1, 0), (0.8, 4.5)], [(0.8, 4.5), (4, 4.3), (5.3, 8), (2.5, 10), (0, 9)]],
    [[(4.5, 0), (1, 4), (1, 8.7), (3.5, 10), (5.5, 7.5), (3.5, 5), (0.8, 6.5)]],
    [[(0, 0), (6, 0)], [(6, 0), (3.6, 5), (2, 10)]],
    [[(3, 0), (1, 2.2), (5.3, 7.5), (3, 10), (0.7, 7.5), (5, 2.2), (3, 0)]],
    [[(5.2, 1.5), (3, 0), (0.6, 2.5), (2.5, 5), (5.2, 3)], [(5.2, 1.5), (5, 6), (3.5, 10)]],
]
_SIDE, _PIXELS_PER_UNIT = 112, 7
_DRAWINGS_PER_DIGIT = 100


def scanned_digits() -> tuple[list[Image.Image], np.ndarray]:
    """scikit-learn's 8-pixel scans of people's handwriting."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.pad(255 - digits.images * 255 / 16, [(0, 0), (2, 2), (2, 2)], constant_values=255)
    return [Image.fromarray(image) for image in pixels.astype(np.uint8)], digits.target


def drawn_digits() -> tuple[list[Image.Image], np.ndarray]:
    """Drawn by an unsteady simulated pen, the same ones every time."""
    rng = np.random.default_rng(0)
    labels = np.tile(np.arange(10), _DRAWINGS_PER_DIGIT)
    return [_drawing(digit, rng) for digit in labels], labels


def _drawing(digit: int, rng: np.random.Generator) -> Image.Image:
    from scipy.interpolate import CubicSpline

    image = Image.new("L", (_SIDE, _SIDE), "white")
    slant, pen = np.eye(2) + rng.normal(0, 0.12, (2, 2)), int(rng.integers(3, 8))
    for stroke in _STROKES[digit]:
        points = (np.array(stroke) - (3, 5) + rng.normal(0, 0.45, (len(stroke), 2))) @ slant
        curve = CubicSpline(np.linspace(0, 1, len(points)), points)(np.linspace(0, 1, 30))
        path = (_SIDE / 2 + _PIXELS_PER_UNIT * curve).ravel().tolist()
        ImageDraw.Draw(image).line(path, "black", pen, "curve")
    return image
