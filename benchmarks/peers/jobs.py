"""The peers' side of each comparison. Runs in their environment, and prints one JSON line."""

import json
import sys
import time
import warnings

import numpy as np


def cleanlab_ranking(z, y):
    """Examples by label quality, worst first, from cross-validated logistic regression."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    models = [LogisticRegression(C=strength, max_iter=1000) for strength in (10, 100)]
    chances = [cross_val_predict(m, z, y, cv=5, method="predict_proba") for m in models]
    best = max(chances, key=lambda p: np.log(p[np.arange(len(y)), y]).mean())
    return np.argsort(get_label_quality_scores(y, best, method="normalized_margin")).tolist()


def seconds(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def in_memory(z, y, queries, extra):
    """Each peer by its quickest route. `extra` holds a few more classes, [classes, shots, D]."""
    import torch
    from avalanche.models import NCMClassifier
    from avalanche.training import StreamingLDA
    from easyfsl.methods import PrototypicalNetworks
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.neighbors import NearestCentroid

    torch.set_grad_enabled(False)
    classes, tz, ty = int(y.max()) + 1, torch.from_numpy(z), torch.from_numpy(y)
    centroid, lda = NearestCentroid(), LinearDiscriminantAnalysis()
    ncm, protonet = NCMClassifier(normalize=False), PrototypicalNetworks(torch.nn.Identity())
    slda = StreamingLDA(
        slda_model=torch.nn.Identity(),
        criterion=torch.nn.CrossEntropyLoss(),
        input_size=z.shape[1],
        num_classes=classes + len(extra),
    )

    def teach_ncm():  # it takes class means, and leaves computing them to its user
        sums = torch.zeros(classes, z.shape[1]).index_add_(0, ty, tz)
        ncm.replace_class_means_dict(dict(enumerate(sums / ty.bincount()[:, None])))

    def in_torch(scores):
        return lambda x: scores(torch.from_numpy(x)).argmax(1)

    peers = {
        "NearestCentroid": (lambda: centroid.fit(z, y), centroid.predict),
        "LDA": (lambda: lda.fit(z, y), lda.predict),
        "Avalanche NCM": (teach_ncm, in_torch(ncm)),
        "Avalanche SLDA": (lambda: slda.fit_base(tz, ty), in_torch(slda.predict)),
        "easyfsl": (lambda: protonet.process_support_set(tz, ty), in_torch(protonet)),
    }
    figures = {}
    for name, (learn, predict) in peers.items():
        figures[name] = {
            "learn": seconds(learn, 5 if name == "Avalanche NCM" else 1),
            "predict_1": seconds(lambda predict=predict: predict(queries[:1]), 31),
            "predict_1000": seconds(lambda predict=predict: predict(queries), 7),
        }
    arrivals = enumerate(torch.from_numpy(extra), classes)

    def add_to_slda():
        label, examples = next(arrivals)
        for example in examples:
            slda.fit(example[None], torch.tensor([label]))
        slda.predict(examples[:1]).argmax(1)

    figures["Avalanche SLDA"]["add_and_predict"] = seconds(add_to_slda, len(extra))
    figures["LDA"]["add_and_predict"] = figures["LDA"]["learn"] + figures["LDA"]["predict_1"]
    return figures


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(globals()[sys.argv[1]](**np.load(sys.argv[2]))))
