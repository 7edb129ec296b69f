"""The encoders that have short names: the bundled ones, and Hub models at a pinned revision."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from everken.encoders.spec import EncoderSpec, Preprocessing, TextSettings, with_fit

PHOTO_TEMPLATES = ["{}", "a photo of {}."]

BUNDLED = {name: Path(__file__).parent / name for name in ("handwriting", "handwriting2")}
BUNDLED_PORTABLE = {name: path.with_name(f"{name}-portable") for name, path in BUNDLED.items()}


@dataclass(frozen=True)
class Preset:
    """`weights` and `backbone` spare a new model the hashing and the import of torch."""

    name: str
    revision: str
    weights: str
    """The SHA-256 of model.safetensors. The file is held to it before it is run."""
    download_bytes: int
    other_files: tuple[str, ...]
    """Those beside config.json and the weights. Knowing them, a download needs no listing."""
    fingerprints: tuple[str, ...]
    """Its own, and any that it has with all its layers or had in an earlier release's 8 bits."""
    backbone: EncoderSpec | None = None
    """What inspecting a vision backbone finds."""
    head_settings: dict[str, Any] = field(default_factory=dict)
    """For new models. They never enter the fingerprint."""
    all_layers: bool = False
    """For the short name alone. The full one gives the embeddings that its makers' library does."""


backbone_spec = partial(EncoderSpec, "", "transformers", "")
"""A spec that has no name and no fingerprint yet."""

_SENTENCE_FILES = (
    *("modules.json", "1_Pooling/config.json", "sentence_bert_config.json"),
    *("config_sentence_transformers.json", "tokenizer_config.json", "tokenizer.json"),
)

PRESETS = {
    "dinov2": Preset(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        88_249_960,
        ("preprocessor_config.json",),
        (
            "3adb26fe69e6363747cbaf5db1e68eb73be4b7636ecb824c5796920c46331efe",
            "70872535118984feb943f2ad458014577b67f2ce52b3f7b242b8b59a45fdf117",
        ),
        backbone_spec(384, Preprocessing(224, 3, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])),
        head_settings={
            "ridge": 0.467,
            "nearness": 1.1,
            "scale": 13.3,
            "shots_power": 0.337,
            "classes_power": 0.0951,
            "distance_weight": 0.1,
            "lead_weight": 2.0,
        },
    ),
    "siglip2": Preset(
        "google/siglip2-base-patch16-224",
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        1_500_800_904,
        ("preprocessor_config.json", "tokenizer_config.json", "tokenizer.json"),
        (
            "7242b5f7ed5d1d2e669db28f527e2abd9433caf2eb1d57049bf6435761e87fde",
            "0d60bcd5f542b38132215629fea14908e7d1c5877142010a729219604947757b",
        ),
        backbone_spec(
            768,
            Preprocessing(224, 3, [0.5, 0.5, 0.5], [0.5, 0.5, 0.5], resample="bilinear"),
            text=TextSettings(64, lowercase=True, padded=True, templates=PHOTO_TEMPLATES),
        ),
        head_settings={
            "ridge": 0.7,
            "variance": 0.102,
            "scale": 15.1,
            "shots_power": 0.0909,
            "classes_power": 0.404,
            "distance_weight": 0.1,
            "lead_weight": 0.0625,
            "agreement": 0.386,
            "name_weight": 3.0,
            "one_shot_gain": 3.0,
            "one_shot_factor": 0.8,
            "name_share": 0.2,
            "name_gap_weight": 4.0,
            "common_gap_weight": 8.0,
            "nameable_weight": 0.5,
            "name_scale": 88.4,
            "far_weight": 1.33,
        },
    ),
    "text": Preset(
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
        "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        90_868_376,
        _SENTENCE_FILES,
        (
            "133b284de07407038208c17a5fe62a16b70059c1942735d4e0b9668a6c7dc7cc",
            "17d2b0cd2c045f62006348ca4a95d4c94610aeb7467a2bb93f0a37856cc533a4",
        ),
        head_settings={
            "ridge": 1.57,
            "variance": 0.407,
            "own_variance_weight": 0.3,
            "scale": 10.6,
            "shots_power": 0.128,
            "classes_power": 0.144,
            "distance_weight": 0.1,
            "lead_weight": 4.0,
            "agreement": 0.636,
            "name_weight": 1.33,
            "name_share": 0.45,
            "name_gap_weight": 2.0,
            "common_gap_weight": 2.0,
            "nameable_weight": 0.5,
            "name_scale": 15.9,
        },
    ),
    "text-large": Preset(
        "sentence-transformers/all-mpnet-base-v2",
        "e8c3b32edf5434bc2275fc9bab85f82640a19130",
        "78c0197b6159d92658e319bc1d72e4c73a9a03dd03815e70e555c5ef05615658",
        437_971_872,
        _SENTENCE_FILES,
        ("c81f21b97c3f8067686a695cc1697f013b4c382573382babfac8ce93f686e494",),
        head_settings={
            "ridge": 1.05,
            "variance": 0.409,
            "own_variance_weight": 0.3,
            "scale": 10.7,
            "shots_power": 0.124,
            "classes_power": 0.166,
            "distance_weight": 0.1,
            "lead_weight": 4.0,
            "agreement": 0.606,
            "name_weight": 1.33,
            "name_share": 0.45,
            "name_gap_weight": 1.0,
            "common_gap_weight": 1.0,
            "nameable_weight": 0.5,
            "name_scale": 17.1,
        },
    ),
    "multilingual": Preset(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
        470_641_600,
        _SENTENCE_FILES,
        (
            "36d3f4e3c2ee35426ded024b2d2de7c2648eb027afdcc8b98c941139507dfacc",
            "4dc2894d4a43f1ea0226b392f0647b524f23b6e6fc2f5313dee3e1c4c3ae54da",
        ),
        head_settings={
            "ridge": 0.698,
            "own_variance_weight": 0.2,
            "scale": 13.5,
            "shots_power": 0.187,
            "classes_power": 0.144,
            "distance_weight": 0.1,
            "agreement": 0.334,
            "variance": 0.321,
            "name_share": 0.45,
            "name_gap_weight": 2.0,
            "common_gap_weight": 2.0,
            "nameable_weight": 0.5,
            "name_scale": 30.1,
            "far_weight": 3.0,
        },
        # Its last layer keeps a sentence's subject, and loses much of what is asked about it.
        all_layers=True,
    ),
}


def measured_preset(spec: EncoderSpec) -> str | None:
    """The short name of this encoder, wherever its files are. Only these run in 8 bits, since
    `benchmarks/accuracy/arithmetic.py` has shown that their answers stay the same."""
    for short, preset in PRESETS.items():
        if spec.untuned().fingerprint in (with_fit(one, spec.fit) for one in preset.fingerprints):
            return short
    return None


def find_preset(name: str) -> Preset | None:
    """By its short name or its full one."""
    return PRESETS.get(name) or next((p for p in PRESETS.values() if p.name == name), None)
