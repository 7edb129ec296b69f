"""One runtime, from photo files or texts to embeddings, on all cores.

runtimes.py prepare|run RUNTIME NAME COMMIT FOLDER

FOLDER holds examples.json and keeps what `prepare` converts. `run` writes RUNTIME.npy there, and
prints the seconds that came after its start-up. Each runtime imports only what it needs.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

job, runtime, name, commit, folder = sys.argv[1:]
folder, cores = Path(folder), len(os.sched_getaffinity(0))
examples = json.loads((folder / "examples.json").read_text())
is_siglip, is_text = "siglip" in name, name.startswith("sentence-transformers")
CALIBRATION = 8
TEXT_FILES = {
    "onnx-int8": "onnx/model_int8.onnx",
    "openvino": "openvino/openvino_model.xml",
    "openvino-int8": "openvino/openvino_model_int8.xml",
}


def pixels(path):
    """The central square, as everken takes it."""
    photo = Image.open(path).convert("RGB")
    left, top = ((side - min(photo.size)) / 2 for side in photo.size)
    box = (left, top, photo.width - left, photo.height - top)
    x = np.asarray(photo.resize((224, 224), 2 if is_siglip else 3, box), np.float32) / 255
    mean, std = (0.5, 0.5) if is_siglip else ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return np.ascontiguousarray(((x - np.float32(mean)) / np.float32(std)).transpose(2, 0, 1))[None]


def network(dtype="float32"):
    import torch
    import transformers

    class Pooled(torch.nn.Module):
        def __init__(self):
            super().__init__()
            kind = transformers.SiglipVisionModel if is_siglip else transformers.Dinov2Model
            options = {"revision": commit, "dtype": dtype, "local_files_only": True}
            self.model = kind.from_pretrained(name, **options).requires_grad_(False)
            if not is_siglip:  # it would resize its positions again for every photo
                embeddings = self.model.embeddings
                fixed = embeddings.interpolate_pos_encoding(torch.zeros(1, 257, 384), 224, 224)
                embeddings.interpolate_pos_encoding = lambda *_: fixed

        def forward(self, x):
            return self.model(x).pooler_output

    return Pooled().eval()


def quantise_openvino(source, target, samples):
    import nncf
    import openvino

    model, kind = openvino.Core().read_model(source), nncf.ModelType.TRANSFORMER
    model = nncf.quantize(model, nncf.Dataset(samples), model_type=kind, subset_size=len(samples))
    openvino.save_model(model, target, compress_to_fp16=False)


def prepare_photos():
    import onnx
    import openvino
    import torch
    from onnxruntime.quantization import quantize_dynamic

    model, x = network(), torch.from_numpy(pixels(examples[0]))
    converted = openvino.convert_model(model, example_input=x, input=[1, 3, 224, 224])
    openvino.save_model(converted, folder / "openvino.xml", compress_to_fp16=False)
    samples = [*map(pixels, examples[:CALIBRATION])]
    quantise_openvino(folder / "openvino.xml", folder / "openvino-int8.xml", samples)
    torch.onnx.export(model, (x,), source := folder / "onnx-float32.onnx", dynamo=False)
    nodes = onnx.load(source).graph.node
    narrowing = [node.name for node in nodes if "fc2" in node.name]
    for target, kept in (("onnx-int8", []), ("onnx-int8-wide", narrowing)):
        path = folder / f"{target}.onnx"
        quantize_dynamic(source, path, ["MatMul"], per_channel=True, nodes_to_exclude=kept)


def prepare_texts():
    from sentence_transformers import SentenceTransformer, export_dynamic_quantized_onnx_model

    saved = str(folder / "model")
    SentenceTransformer(name, revision=commit, local_files_only=True).save(saved)
    for backend in ("openvino", "onnx"):
        model = SentenceTransformer(saved, backend=backend, model_kwargs={"export": True})
        model.save(saved)
    export_dynamic_quantized_onnx_model(model, "avx512_vnni", saved, file_suffix="int8")
    samples = [dict(model.tokenizer(one, return_tensors="np")) for one in examples[:64]]
    files = (Path(saved, TEXT_FILES[one]) for one in ("openvino", "openvino-int8"))
    quantise_openvino(*files, samples)


def open_everken():
    from everken import Classifier, Text

    model = Classifier(encoder=name, device="cpu", exact=runtime == "everken-exact")
    return lambda some: model.embed([*map(Text, some)] if is_text else some)


def open_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    backend, _, precision = runtime.partition("-")
    options = {"dtype": precision} if backend == "torch" else {"file_name": TEXT_FILES[runtime]}
    model = SentenceTransformer(str(folder / "model"), backend=backend, model_kwargs=options)
    return lambda some: model.encode(some, batch_size=32 if len(some[0]) < 500 else 4)


def open_for_photos():
    """A photo a call and a call a core, which each of these does fastest."""
    if runtime.startswith("openvino"):
        import openvino

        settings = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(cores)}
        settings["CACHE_DIR"] = str(folder / f"compiled-{bool(os.environ.get('LD_PRELOAD'))}")
        compiled = openvino.Core().compile_model(folder / f"{runtime}.xml", "CPU", settings)
        requests = [compiled.create_infer_request() for _ in range(cores)]

        def embed(x):
            rows = (request := requests.pop()).infer([x])[0]
            requests.append(request)
            return rows
    elif runtime.startswith("onnx"):
        import onnxruntime

        (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(folder / f"{runtime}.onnx", options)

        def embed(x):
            return session.run(None, {session.get_inputs()[0].name: x})[0]
    else:
        import torch

        torch.set_num_threads(1)
        model = network(dtype := getattr(torch, runtime.removeprefix("torch-")))

        def embed(x):
            return model(torch.from_numpy(x).to(dtype)).float().numpy()

    pool = ThreadPoolExecutor(cores)
    return lambda some: np.concatenate([*pool.map(lambda path: embed(pixels(path)), some)])


if job == "prepare":
    prepare_texts() if is_text else prepare_photos()
else:
    if runtime.startswith("everken"):
        embed_all = open_everken()
    else:
        embed_all = open_sentence_transformers() if is_text else open_for_photos()
    embed_all(examples[:cores])
    start = time.perf_counter()
    embeddings = embed_all(examples)
    print(time.perf_counter() - start)
    np.save(folder / f"{runtime}.npy", embeddings)
