"""The SVM, saved as a graph from features to the probabilities of the two classes."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import numpy_helper
from pydantic import JsonValue
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mitostroma.files import write_bytes
from mitostroma.papers.xu.features import Features
from mitostroma.papers.xu.training.examples import Rows, SubImages
from mitostroma.papers.xu.training.settings import XuSettings
from mitostroma.training.export import OPSET
from mitostroma.training.run import Arrays, Run

# C, and gamma times the number of features. The likeliest come first, since `--minutes` may end the search.
GRID = [(cost, gamma) for gamma in (0.3, 0.06, 1.5) for cost in (1, 10, 0.1, 100)]


def train_svm(
    run: Run, settings: XuSettings, examples: SubImages, features: Features, path: Path
) -> dict[str, JsonValue]:
    """Choose C and gamma by cross-validation grouped by case, save the SVM, and return what was chosen."""
    scaler = StandardScaler().fit(features)
    scaled = scaler.transform(features).astype(float)
    searched = examples[: settings.search_regions]
    folds = searched.folds_by_case(settings.folds)
    search = run.remember("svm-search", lambda: _search(run, scaled, searched.classes, folds))
    held_out = np.concatenate([searched.classes[held] for _, held in folds])
    accuracies = ((search["margins"] > 0) == held_out).mean(axis=1)
    best = int(accuracies.argmax())
    cost, gamma = GRID[best][0], GRID[best][1] / features.shape[1]

    # Fitting takes about the square of the rows, and several times longer once it computes the kernel too.
    affordable = len(searched) * np.sqrt(run.deadline.left_s / (2 * search["seconds"][best]))
    rows = int(np.clip(affordable, len(searched), len(examples)))
    svm = SVC(C=cost, gamma=gamma).fit(scaled[:rows], examples.classes[:rows])
    # Platt's scaling of the held-out margins. Without an intercept, one half stays on the SVM's own border.
    platt = LogisticRegression(fit_intercept=False).fit(search["margins"][best][:, None], held_out)
    logit_per_margin = max(platt.coef_.item(), 0.1) * np.array([-0.5, 0.5])
    support = svm.support_vectors_ * np.sqrt(gamma)
    _save(
        path,
        features.shape[1],
        mean=scaler.mean_,
        scale=np.sqrt(gamma) / scaler.scale_,
        support=support,
        support_squares=(support**2).sum(axis=1),
        weights=np.outer(logit_per_margin, svm.dual_coef_),
        biases=logit_per_margin * svm.intercept_,
    )
    tried: list[JsonValue] = [
        {"C": point[0], "gamma": point[1] / features.shape[1], "accuracy": round(accuracy, 4)}
        for point, accuracy in zip(GRID, accuracies.tolist(), strict=False)
    ]
    return {"svm": {"C": cost, "gamma": gamma, "folds": len(folds), "regions": rows, "search": tried}}


def _search(run: Run, features: NDArray[Any], classes: Rows, folds: list[tuple[Rows, Rows]]) -> Arrays:
    """Return the held-out margins, fold after fold, at each point of the grid that there is time for."""
    margins, seconds = [], []
    for cost, gamma in run.deadline.share(0.5).limit(GRID):
        started_s = time.monotonic()
        kernel = rbf_kernel(features[: len(classes)], gamma=gamma / features.shape[1])
        by_fold = []
        for fit, held in folds:
            columns = kernel.take(fit, axis=1)
            svm = SVC(C=cost, kernel="precomputed").fit(columns[fit], classes[fit])
            by_fold.append(svm.decision_function(columns[held]))
        margins.append(np.concatenate(by_fold))
        seconds.append(time.monotonic() - started_s)
    return {"margins": np.array(margins), "seconds": np.array(seconds)}


def _save(path: Path, feature_count: int, **constants: ArrayLike) -> None:
    # The kernel as one matrix product, which is far faster than the SVM operator of ONNX:
    # −‖x − s‖² = 2 x·s − ‖x‖² − ‖s‖², with the features x and the support vectors s scaled by √gamma.
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": {OPSET}]>
        classifier (float[regions, {feature_count}] features) => (float[regions, 2] probabilities) {{
            centred = Sub(features, mean)
            scaled = Mul(centred, scale)
            products = Gemm <alpha = 2.0, beta = -1.0, transB = 1> (scaled, support, support_squares)
            axes = Constant <value_ints = [1]> ()
            squares = ReduceSumSquare(scaled, axes)
            exponents = Sub(products, squares)
            kernel = Exp(exponents)
            logits = Gemm <transB = 1> (kernel, weights, biases)
            probabilities = Softmax(logits)
        }}
    """)
    for name, values in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
    write_bytes(path, model.SerializeToString())
