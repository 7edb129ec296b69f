"""A third kind of input in one file: WAV recordings, embedded by their spectrum."""

import io
import wave

import numpy as np
from PIL import Image

from everken import Modality
from everken.encoders import EncoderSpec
from everken.errors import BadExample


def samples(data, name):
    try:
        with wave.open(io.BytesIO(data)) as sound:
            return np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
    except (wave.Error, EOFError) as error:
        raise BadExample(f"{name}: not a WAV file") from error


class Sounds(Modality):
    noun, suffixes = "sound", (".wav",)

    def picture(self, data, name, side):
        loudness = np.abs(samples(data, name)[None]) // 128
        return Image.fromarray(loudness.astype(np.uint8)).resize((side, side)).convert("RGB")


class Spectrum:
    batch, workers = 8, 1

    def __init__(self, spec, device=None):
        self.spec = spec

    @classmethod
    def identify(cls):
        return EncoderSpec("spectrum", "plugin", "spectrum-1", 16, modality="sounds")

    def load(self):
        pass

    def prepare(self, content, name):
        return samples(content, name)

    def encode(self, prepared):
        spectra = np.abs([np.fft.rfft(one, 512)[:256] for one in prepared])
        return np.log1p(spectra.reshape(-1, 16, 16).mean(axis=2)).astype(np.float32)
