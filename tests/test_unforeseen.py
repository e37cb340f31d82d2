"""The renderers of the unforeseen attacks and the corruptions, against slow definitions of them."""

import io

import numpy as np
import pytest
import torch
from matplotlib.colors import hsv_to_rgb, rgb_to_hsv
from PIL import Image
from scipy.fft import dctn
from torch.nn import functional as F
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

import robustlab
from robustlab.attacks.core.noise import Noise
from robustlab.attacks.core.spec import parse
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.corruptions import TABLE, blur, weather
from robustlab.attacks.unforeseen import elastic, fog, jpeg, snow
from robustlab.attacks.unforeseen.fractal import fractal
from robustlab.data.images import as_bytes


@pytest.mark.parametrize("attack", ["fog:eps=2", "snow:eps=0.75", "jpeg:eps=0.25", "gabor:eps=40/255", "elastic:eps=2"])
def test_optimising_beats_the_random_start_and_gives_8_bit_images(model, batch, attack):
    results = robustlab.evaluate(model, batch, [f"{attack},steps=60"])
    start = parse(f"{attack},steps=1")(Victim.of(lambda images: model(images).detach()), *batch, 0)
    assert results.rows[0]["robust"] < (model(start).argmax(1) == batch[1]).float().mean() - 0.1
    attacked = next(iter(results.examples.values()))[1] * 255
    assert (attacked - attacked.round()).abs().max() < 1e-3


def test_snow_is_flakes_convolved_with_streaks_and_keeps_to_its_mean():
    images, flakes = torch.zeros(2, 3, 32, 32), torch.rand(2, 7, 8, 8)
    space, kernels = snow._Snow(images, 0.25, Noise(images, 0)), Noise(images, 0).draw(snow._streaks)
    spread = torch.zeros(7, 32, 32)
    for grid, (top, left) in enumerate(snow.OFFSETS):
        spread[grid, top::4, left::4] = flakes[0, grid] ** 4
    streaks = torch.stack(
        [kernels[0, i, top : top + 13, left : left + 13] for i, (top, left) in enumerate(snow.OFFSETS)]
    )
    expected = (0.125 + 0.25 * F.conv2d(spread[None], streaks[None], padding=6)).clamp(0, 1)
    assert torch.allclose(space.render(flakes)[:1], expected, atol=0.51 / 255)
    assert space.project(flakes).mean((2, 3)).max() <= 0.2 + 1e-6


def test_a_jpeg_variable_moves_its_coefficient_by_half_a_standard_quantum():
    space, variables = jpeg._Jpeg(torch.full((1, 3, 16, 16), 128 / 255), 1), torch.zeros(1, 6, 1, 64)
    variables[0, 0, 0, 7] = 1
    coefficients = dctn(space.render(variables)[0, 1, :8, :8].numpy() * 255 - 128, norm="ortho")
    assert coefficients[0, 7] == pytest.approx(61 / 2, abs=2)
    assert np.abs(coefficients).sum() - abs(coefficients[0, 7]) < 6
    assert space.project(variables * 5).max() == 1


def test_a_uniform_flow_shifts_by_that_many_pixels(batch):
    space, flow = elastic._Warp(batch[0], 2), torch.zeros(len(batch[0]), 2, 32, 32)
    flow[:, 0] = 5
    warped = space.render(space.project(flow))
    assert torch.allclose(warped[..., :-2], batch[0][..., 2:], atol=1e-4) and not warped[..., -2:].any()


def test_adversarial_fog_has_the_contrast_of_a_batch_of_800_scaled_together():
    numbers, black = torch.rand(800, 64 * 64 - 1), torch.zeros(800, 1, 32, 32)
    maps = fractal(numbers, 2)
    authors = ((maps - maps.min()) / (maps.max() - maps.min()))[..., 16:48, 16:48]
    ours = fog._Fog(black, 1).render(numbers)
    assert 0.85 < ours.std((2, 3)).mean() / authors.std((2, 3)).mean() < 1.15
    assert torch.equal(fog._Fog(black[:1], 1).render(numbers[:1]), ours[:1])


def test_the_corruptions_cloud_fills_its_range_and_is_smooth():
    images = torch.rand(3, 3, 64, 64)
    maps = weather._cloud(images, Noise(images, 0), 2)
    assert maps.shape == (3, 1, 64, 64) and (maps.amin((2, 3)) == 0).all() and (maps.amax((2, 3)) == 1).all()
    assert maps.diff(dim=2).abs().mean() < 0.04 and maps.diff(dim=3).abs().mean() < 0.04


def test_glass_blur_equals_the_pixel_by_pixel_loop():
    images = torch.rand(1, 3, 20, 20)
    expected, random = images[0].clone(), Noise(images, 0).generators[0]
    moves = random.integers(-3, 3, (2, 14 * 14)).reshape(2, 14, 14)
    for row in range(17, 3, -1):
        for column in range(17, 3, -1):
            down, across = moves[:, row - 4, column - 4]
            expected[:, row, column] = expected[:, row + down, column + across].clone()
    assert torch.allclose(blur.glass(images, Noise(images, 0), 0.05, 3, 1)[0], expected, atol=1e-5)


@pytest.mark.parametrize(("photons", "level"), [(3, 200), (12, 30), (60, 128), (500, 250), (500, 0)])
def test_shot_noise_follows_poissons_distribution(photons, level):
    images = torch.full((1, 3, 256, 256), level / 255)
    ours = as_bytes(parse(f"corruption:name=shot-noise,amount={photons}")(None, images, None, 0)).float()
    exact = as_bytes(torch.poisson(images * photons) / photons).float()
    assert abs(ours.mean() - exact.mean()) < 0.8 and abs(ours.std() - exact.std()) <= 0.01 * exact.std()
    assert abs((ours == 255).float().mean() - (exact == 255).float().mean()) < 0.01


def test_brightness_adds_to_hsv_value(batch):
    hsv = rgb_to_hsv(batch[0].permute(0, 2, 3, 1).numpy())
    hsv[..., 2] = (hsv[..., 2] + 0.7).clip(0, 1)
    assert np.allclose(weather.brightness(batch[0], None, 0.7).permute(0, 2, 3, 1), hsv_to_rgb(hsv), atol=1e-5)


@pytest.mark.parametrize("name", sorted(set(TABLE) - {"elastic-transform"}))
@pytest.mark.parametrize("side", [32, 96])
def test_severity_five_changes_more_than_severity_one(batch, name, side):
    images = F.interpolate(batch[0][:8], side)
    mild, severe = (parse(f"corruption:name={name},severity={level}")(None, images, None, 0) for level in (1, 5))
    assert (severe - images).square().mean() > (mild - images).square().mean()


@pytest.mark.parametrize("channels", [1, 3])
def test_pixelation_and_jpeg_are_pillows(batch, channels):
    images = batch[0][:1, :channels, :, :27]
    picture = to_pil_image(as_bytes(images[0]))
    coarse = picture.resize((17, 20), Image.Resampling.BOX).resize(picture.size, Image.Resampling.BOX)
    picture.save(file := io.BytesIO(), "JPEG", quality=40)
    for name, expected in ("pixelate", coarse), ("jpeg-compression", Image.open(file)):
        changed = parse(f"corruption:name={name},severity=5")(None, images, None, 0)
        assert (as_bytes(changed[0]).int() - pil_to_tensor(expected)).abs().max() <= 1


def test_the_published_sticker_covers_43_pixels():
    attacked = parse("sticker")(None, torch.full((1, 3, 32, 32), 0.5), None, 0)[0, 0]
    assert ((attacked == 1).sum(), (attacked == 0).sum()) == (26, 17) and attacked[9, 15] == 1 and attacked[18, 7] == 0


def test_an_optimised_sticker_is_one_pattern_inside_the_users_mask(model, batch, tmp_path):
    mask = np.zeros((64, 64), np.uint8)
    mask[16:48, 16:48] = 255
    Image.fromarray(mask).save(tmp_path / "mask.png")
    images, labels = (part[batch[1] == 0] for part in batch)
    attacked = robustlab.attack(model, images, labels, f"optimised-sticker:mask={tmp_path / 'mask.png'},steps=30")
    assert (model(attacked).argmax(1) != labels).all()
    assert (attacked[..., 8:24, 8:24] == attacked[:1, :, 8:24, 8:24]).all()
    assert torch.equal(attacked[..., :8, :], images[..., :8, :])
