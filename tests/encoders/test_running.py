"""Devices, the host program's settings, and networks that have no ONNX form."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from everken import EverkenError, EverkenWarning
from everken.encoders import identify, open_encoder
from everken.encoders.check import check_encoder

PHOTO = Image.effect_mandelbrot((40, 40), (-2, -1, 1, 1), 20)


def embed(name, device=None, **options):
    encoder = open_encoder(identify(str(name), **options), device)
    return encoder.encode([encoder.prepare(PHOTO, "photo")])


def test_a_gpu_that_torch_cannot_use_gives_way_to_the_cpu(monkeypatch):
    def no_kernels(device):
        raise RuntimeError("CUDA error: no kernel image is available\nmore advice")

    expected = embed("handwriting", "cpu")
    with monkeypatch.context() as patch:
        patch.setattr("shutil.which", lambda program: program)
        patch.setattr("torch.cuda.is_available", lambda: True)
        patch.setattr("everken.encoders.runtimes.torch_runtime._try_out", no_kernels)
        encoder = open_encoder(identify("handwriting"))
        with pytest.warns(
            EverkenWarning, match="no kernel image is available.; running on the CPU"
        ):
            assert encoder.device == "cpu"
    np.testing.assert_array_equal(encoder.encode([encoder.prepare(PHOTO, "photo")]), expected)


def test_a_host_programs_torch_settings_change_nothing_and_survive():
    expected = embed("handwriting", "cpu")
    on_gpu, on_cpu = torch.backends.cudnn.conv, torch.backends.mkldnn.conv
    before = on_gpu.fp32_precision, on_cpu.fp32_precision
    on_gpu.fp32_precision, on_cpu.fp32_precision = "ieee", "bf16"
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"):
            np.testing.assert_array_equal(embed("handwriting", "cpu"), expected)
        check_encoder("handwriting", device="cpu")
        assert (on_gpu.fp32_precision, on_cpu.fp32_precision) == ("ieee", "bf16")
    finally:
        torch.set_default_dtype(torch.float32)
        on_gpu.fp32_precision, on_cpu.fp32_precision = before


@pytest.mark.parametrize(("error", "tries"), [(ValueError("no such operator"), 1), (OSError(), 2)])
def test_a_failed_conversion_is_tried_again_only_if_that_could_help(
    error, tries, tiny_encoder, tmp_path, monkeypatch, convert_here
):
    def fail(*arguments):
        raise error

    monkeypatch.setenv("EVERKEN_CACHE", str(tmp_path))
    monkeypatch.setattr("everken.encoders.base.is_known", lambda folder: False)
    monkeypatch.setattr("everken.encoders.converter.to_onnx", fail)
    for _ in range(2):
        with pytest.warns(EverkenWarning, match="cannot be converted .* running it in torch"):
            found = embed(tiny_encoder, "cpu")
    assert len(convert_here) == tries
    np.testing.assert_array_equal(found, embed(tiny_encoder, "torch-cpu"))


def test_a_network_of_another_width_than_its_spec_is_refused_in_one_line():
    encoder = open_encoder(replace(identify("handwriting"), dim=64), "cpu")
    with pytest.raises(EverkenError, match="the encoder handwriting failed"):
        encoder.encode([encoder.prepare(PHOTO, "photo")])


def test_a_large_files_hash_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    from everken.encoders.files import cache, pretrained

    hashed, file_hash = [], cache.file_hash
    monkeypatch.setenv("EVERKEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_SLOW_TO_HASH", 0)
    monkeypatch.setattr(cache, "file_hash", lambda path: hashed.append(path) or file_hash(path))
    (tmp_path / "model.safetensors").write_bytes(b"one")
    first = pretrained.weight_hashes("model", tmp_path)
    assert pretrained.weight_hashes("model", tmp_path) == first and len(hashed) == 1
    (tmp_path / "model.safetensors").write_bytes(b"another")
    assert pretrained.weight_hashes("model", tmp_path) != first
