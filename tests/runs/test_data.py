import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional

from everken.errors import EverkenError
from everken.nets.episodes import EpisodeSampler, EpisodeShape
from everken.research.compute.randomness import generator
from everken.research.data import decoding
from everken.research.data.augment import Augmentation, warp
from everken.research.data.class_splits import CIFAR_FS_TEST, CIFAR_FS_VALIDATION
from everken.research.data.datasets import BENCHMARKS, load_dataset


def write_classes(folder, numbers, each=2):
    for number in numbers:
        (folder / f"c{number:03}").mkdir(parents=True, exist_ok=True)
        for index in range(each):
            image = Image.fromarray(np.full((3, 5), number, np.uint8))
            image.save(folder / f"c{number:03}" / f"{index}.png")


def parts(splits):
    return splits.train, splits.validation, splits.test


def test_a_folder_is_divided_by_class_and_images_keep_their_labels(tmp_path):
    write_classes(tmp_path, range(10))
    splits = parts(load_dataset(".", tmp_path, 4, 3))
    assert [part.classes for part in splits] == [6, 2, 2]
    assert len({name for part in splits for name in part.names}) == 10
    for part in splits:
        names = [f"c{int(image.max()):03}" for image in part.pixels]
        assert names == [part.names[label] for label in part.labels]


def test_parts_with_different_classes_are_kept_and_others_pooled(tmp_path):
    for name, numbers in {"train": [0, 1, 2], "val": [3], "test": [4, 5]}.items():
        write_classes(tmp_path / "apart" / name, numbers)
        write_classes(tmp_path / "alike" / name, range(5))
    assert load_dataset("apart", tmp_path, 4, 1).test.names == ("c004", "c005")
    assert load_dataset("alike", tmp_path, 4, 1).train.counts.tolist() == [6, 6, 6]


def test_pixels_are_decoded_once_until_the_folder_changes(tmp_path, monkeypatch):
    write_classes(tmp_path, range(2))
    decoding.load_images(tmp_path, 4, 1)
    with monkeypatch.context() as patch:
        patch.delattr(decoding, "decode")
        assert decoding.load_images(tmp_path, 4, 1).classes == 2
    write_classes(tmp_path, [2])
    assert decoding.load_images(tmp_path, 4, 1).classes == 3


def test_a_missing_or_incomplete_benchmark_is_refused(tmp_path):
    with pytest.raises(EverkenError, match="--data DIR, the folder that holds omniglot/"):
        load_dataset("omniglot", None, 4, 1)
    with pytest.raises(EverkenError, match="no data set at"):
        load_dataset("omniglot", tmp_path, 4, 1)
    write_classes(tmp_path / "cifar100", range(3))
    with pytest.raises(EverkenError, match=r"has 100 classes, but .* has 3"):
        load_dataset("cifar100", tmp_path, 4, 1)


def test_omniglots_original_folders_and_its_parquet_give_one_split(data, tmp_path):
    splits = load_dataset("omniglot", data, 4, 1)
    assert [part.classes for part in parts(splits)] == [763, 200, 659]
    assert all((part.counts == 20).all() for part in parts(splits))
    background = {*splits.train.names, *splits.validation.names}
    alphabets = [
        {name.split("/")[0] for name in names} for names in (background, splits.test.names)
    ]
    assert not alphabets[0] & alphabets[1]
    everything = decoding.load_images(data / "omniglot" / "train-00000-of-00001.parquet", 4, 1)
    for part, names in {"background": everything.names, "evaluation": splits.test.names}.items():
        for name in names:
            (tmp_path / "omniglot" / f"images_{part}" / name).mkdir(parents=True)
            Image.new("L", (4, 4)).save(tmp_path / "omniglot" / f"images_{part}" / name / "a.png")
    assert load_dataset("omniglot", tmp_path, 4, 1).validation.names == splits.validation.names


@pytest.mark.parametrize("name", ["cifar-fs", "mini-imagenet", "flowers102"])
def test_class_splits_are_the_standard_ones(data, name):
    standard = json.loads((data / "class-splits.json").read_text())[BENCHMARKS[name].folder]
    expected = [sorted(standard[part]) for part in ("train", "validation", "test")]
    names = sorted(name for part in expected for name in part)
    assert [sorted(part) for part in BENCHMARKS[name].divide(names, {})] == expected


def test_the_hubs_spelling_of_crab_is_still_a_validation_class():
    names = [*CIFAR_FS_VALIDATION, *CIFAR_FS_TEST, "apple"]
    names[names.index("crab")] = "cra"
    train, validation, _ = BENCHMARKS["cifar-fs"].divide(names, {})
    assert train == ["apple"]
    assert "cra" in validation


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.sampled_from([1, 4]), st.integers())
def test_episodes_hold_distinct_images_of_distinct_classes(counts, variants, seed):
    counts = torch.tensor([*counts, 4, 9])
    sampler = EpisodeSampler(counts, EpisodeShape(2, 1, 3), "train", variants)
    classes, rows = sampler.draw(generator(seed))
    assert len(classes.unique()) == 2
    assert all(len(row.unique()) == 4 for row in rows)
    assert (torch.repeat_interleave(counts)[rows] == classes[:, None] % len(counts)).all()


def test_variants_are_the_eight_turns_and_mirror_images():
    image = torch.rand(1, 1, 6, 6, generator=generator(0))
    maps = Augmentation(variants=8).draw(torch.arange(8), generator(0))
    ours = warp(image.expand(8, -1, -1, -1), maps).flatten(1)
    expected = torch.cat([x.rot90(n, (2, 3)) for x in (image, image.flip(3)) for n in range(4)])
    distances, matches = torch.cdist(ours, expected.flatten(1)).min(1)
    assert distances.max() < 1e-4
    assert sorted(matches.tolist()) == list(range(8))


def test_warp_matches_affine_grid():
    images = torch.rand(5, 3, 6, 6, generator=generator(0))
    maps = Augmentation(4, 0.2, 0.7, True).draw(torch.arange(5) % 4, generator(0))
    grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
    expected = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    torch.testing.assert_close(warp(images, maps), expected)
