import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildfo.models import augment

SEEDS = st.integers(0, 2**31)


def scene(rng):
    """A dark frame with one white animal, which may touch the edge."""
    height, width = rng.integers(60, 200, 2)
    left, top = rng.integers(0, width - 20), rng.integers(0, height - 20)
    right, bottom = rng.integers(left + 20, width + 1), rng.integers(top + 20, height + 1)
    image = rng.integers(0, 40, (height, width, 3), np.uint8)
    image[top:bottom, left:right] = 255
    return image, np.array([[left, top, right, bottom]], np.float32)


@pytest.mark.parametrize("change", augment.AUGMENTATIONS)
@given(seed=SEEDS, blank=st.booleans())
def test_size_and_boxes_are_kept_and_the_input_is_untouched(change, seed, blank):
    rng = np.random.default_rng(seed)
    image, boxes = scene(rng)
    boxes, original = boxes[: 0 if blank else 1], image.copy()
    changed, moved = change(image, boxes, rng)
    assert (changed.shape, changed.dtype, moved.shape) == (image.shape, np.uint8, boxes.shape)
    assert np.array_equal(image, original)
    assert change in (augment.safe_crop, augment.limited_rotation) or np.array_equal(moved, boxes)


@pytest.mark.parametrize("change", [augment.safe_crop, augment.limited_rotation])
@given(seed=SEEDS)
def test_the_box_follows_the_animal(change, seed):
    rng = np.random.default_rng(seed)
    image, boxes = scene(rng)
    changed, moved = change(image, boxes, rng)
    rows, columns = np.nonzero(changed[..., 0] > 150)
    np.testing.assert_allclose(moved[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1.6)


@given(seed=SEEDS)
def test_a_crop_cuts_no_box(seed):
    rng = np.random.default_rng(seed)
    image, boxes = scene(rng)
    moved = augment.safe_crop(image, boxes, rng)[1]
    zoom = (moved[0, 2:] - moved[0, :2]) / (boxes[0, 2:] - boxes[0, :2])
    assert zoom[0] == pytest.approx(zoom[1], rel=1e-4)
    assert zoom[0] > 0.9999


@given(seed=SEEDS)
def test_most_of_an_animal_stays_visible(seed):
    rng = np.random.default_rng(seed)
    image, boxes = scene(rng)
    assert (augment.elliptical_occlusion(image, boxes, rng)[0] == 255).sum() >= 0.55 * (image == 255).sum()


@pytest.mark.parametrize("change", augment.AUGMENTATIONS)
def test_each_changes_the_picture(change):
    rng = np.random.default_rng(3)
    image, boxes = scene(rng)
    assert not np.array_equal(change(image, boxes[:0], rng)[0], image)
