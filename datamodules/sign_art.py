"""KEMLP's twelve signs, drawn flat with OpenCV."""

from functools import cache

import cv2
import numpy as np

SIDE = 128
RED, BLUE, YELLOW = (200, 25, 35, 255), (20, 70, 180, 255), (245, 190, 30, 255)
WHITE, BLACK, GREY = (240, 240, 240, 255), (20, 20, 20, 255), (90, 90, 90, 255)
Colour = tuple[int, int, int, int]


class _Canvas:
    """Coordinates run from -1 to 1, with y downwards."""

    def __init__(self) -> None:
        self.pixels = np.zeros((SIDE, SIDE, 4), np.uint8)

    def _at(self, points: object) -> np.ndarray:
        return ((np.array(points) + 1) * (SIDE - 1) / 2).round().astype(np.int32)

    def polygon(self, corners: int, radius: float, colour: Colour, turn: float = 0, y: float = 0) -> None:
        angles = np.radians(turn) + 2 * np.pi * np.arange(corners) / corners
        points = np.stack([radius * np.sin(angles), y - radius * np.cos(angles)], 1)
        cv2.fillPoly(self.pixels, [self._at(points)], colour, cv2.LINE_AA)

    def disc(self, radius: float, colour: Colour) -> None:
        self.polygon(48, radius, colour)

    def stroke(self, points: list[tuple[float, float]], width: float, colour: Colour) -> None:
        cv2.polylines(self.pixels, [self._at(points)], False, colour, round(width * SIDE / 2), cv2.LINE_AA)

    def text(self, words: str, width: float, height: float, colour: Colour) -> None:
        ink = np.zeros((120, 400), np.uint8)
        cv2.putText(ink, words, (10, 90), cv2.FONT_HERSHEY_SIMPLEX, 2.5, (255,), 7, cv2.LINE_AA)
        x, y, across, down = cv2.boundingRect(ink)
        (left, top), (right, bottom) = self._at([(-width / 2, -height / 2), (width / 2, height / 2)])
        fitted = cv2.resize(ink[y : y + down, x : x + across], (right - left, bottom - top))
        self.pixels[top:bottom, left:right][fitted > 100] = colour


@cache
def artwork(name: str) -> np.ndarray:
    """RGBA, as float32 in [0, 1]."""
    sign = _Canvas()
    if name == "Stop":
        sign.polygon(8, 1.06, WHITE, 22.5)
        sign.polygon(8, 0.98, RED, 22.5)
        sign.text("STOP", 1.5, 0.6, WHITE)
    elif name == "Priority road":
        sign.polygon(4, 1, WHITE)
        sign.polygon(4, 0.62, YELLOW)
    elif name in ("Yield", "Construction"):
        turn, y = (180, -0.28) if name == "Yield" else (0, 0.28)
        sign.polygon(3, 1.17, RED, turn, y)
        sign.polygon(3, 0.76, WHITE, turn, y)
        if name == "Construction":
            sign.stroke([(-0.3, 0.55), (-0.12, 0.25), (0, -0.05), (0.08, 0.3), (0.38, 0.55), (0.15, 0.55)], 0.1, BLACK)
    elif name in ("Keep right", "Turn left ahead"):
        sign.disc(1, WHITE)
        sign.disc(0.94, BLUE)
        if name == "Keep right":
            sign.stroke([(-0.48, -0.48), (0.4, 0.4)], 0.22, WHITE)
            sign.stroke([(0.45, -0.02), (0.45, 0.45), (-0.02, 0.45)], 0.2, WHITE)
        else:
            sign.stroke([(0.3, 0.6), (0.3, 0), (0.1, -0.22), (-0.5, -0.22)], 0.22, WHITE)
            sign.stroke([(-0.25, -0.52), (-0.58, -0.22), (-0.25, 0.08)], 0.18, WHITE)
    elif name == "Do not enter":
        sign.disc(1, RED)
        sign.stroke([(-0.62, 0), (0.62, 0)], 0.32, WHITE)
    elif name == "End of limits":
        sign.disc(1, GREY)
        sign.disc(0.94, WHITE)
        for shift in (-0.16, -0.08, 0, 0.08, 0.16):
            sign.stroke([(-0.63 + shift, 0.63 + shift), (0.63 + shift, -0.63 + shift)], 0.04, BLACK)
    else:
        sign.disc(1, RED)
        sign.disc(0.73, WHITE)
        if digits := "".join(filter(str.isdigit, name)):
            sign.text(digits, 0.5 + 0.22 * len(digits), 0.66, BLACK)
    return sign.pixels.astype(np.float32) / 255
