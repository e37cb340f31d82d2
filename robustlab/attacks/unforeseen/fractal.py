"""The diamond-square fractal behind both kinds of fog."""

import torch
from torch import Tensor


def fractal(numbers: Tensor, decay: float) -> Tensor:
    """Square maps around zero, from side**2 - 1 numbers in [0, 1] each.

    The coarsest level has amplitude 1, and each finer level's amplitude is the one before divided by `decay`.
    """
    grid, amplitude = numbers.new_zeros(len(numbers), 1, 1), 1.0
    while (side := grid.shape[1]) ** 2 <= numbers.shape[1]:
        level = (2 * numbers[:, side**2 - 1 : 4 * side**2 - 1] - 1) * amplitude
        jitter = level.view(-1, 3, side, side).unbind(1)
        across, down = grid + grid.roll(-1, 2), grid + grid.roll(-1, 1)
        centres = (across + across.roll(-1, 1)) / 4 + jitter[0]
        tops = (across + centres + centres.roll(1, 1)) / 4 + jitter[1]
        lefts = (down + centres + centres.roll(1, 2)) / 4 + jitter[2]
        grid = torch.pixel_shuffle(torch.stack([grid, tops, lefts, centres], 1), 2)[:, 0]
        amplitude /= decay
    return grid[:, None]
