"""Write scores.json: predictions, and scikit-learn's metrics of them. Needs scikit-learn."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import metrics

ROWS = 61
Case = dict[str, Any]


def counted(target: np.ndarray, predicted: np.ndarray, averages: list[str]) -> dict[str, float]:
    scores = {"accuracy": float(np.mean(target == predicted))}
    for average in averages:
        values = metrics.precision_recall_fscore_support(target, predicted, average=average, zero_division=0)
        prefix = "" if average == "binary" else average + "_"
        scores |= {prefix + name: v for name, v in zip(["precision", "recall", "f1"], values[:3], strict=True)}
    return scores


def case(output: np.ndarray, target: np.ndarray, scores: dict[str, float]) -> Case:
    return {"output": output.reshape(ROWS, -1).tolist(), "target": target.reshape(ROWS, -1).tolist(), "scores": scores}


def main() -> None:
    random = np.random.default_rng(1)
    several = ["macro", "weighted", "micro"]
    cases = {}

    y = (random.random(ROWS) < 0.3).astype(int)
    x = np.round(2 * (random.normal(size=ROWS) + y - 0.5)) / 2  # with many ties
    scores = counted(y, x > 0, ["binary", *several]) | {"auc": metrics.roc_auc_score(y, x)}
    cases["one logit"] = case(x, y, scores)
    shift = random.integers(-3, 3, ROWS)
    cases["two classes"] = case(np.stack([shift, shift + x], 1), y, scores)

    y = random.choice(5, ROWS, p=[0.4, 0.3, 0.1, 0.1, 0.1])
    x = np.round(random.normal(size=(ROWS, 5)) + np.eye(5)[y] - [0, 0, 0, 0, 9], 6)  # the last is never predicted
    scores = counted(y, x.argmax(1), several) | {"auc": metrics.roc_auc_score(y, softmax(x, 1), multi_class="ovr")}
    cases["five classes"] = case(x, y, scores | {f"top{k}": metrics.top_k_accuracy_score(y, x, k=k) for k in (1, 3)})
    x = np.concatenate([x, np.full((ROWS, 1), -20)], 1)
    cases["an absent class"] = case(x, y, counted(y, x.argmax(1), several))

    y = (random.random((ROWS, 3)) < 0.4).astype(int)
    x = np.round(random.normal(size=(ROWS, 3)) + y - 0.5, 1)
    cases["three labels"] = case(x, y, counted(y, x > 0, several) | {"auc": metrics.roc_auc_score(y, x)})

    y = np.round(random.normal(size=(ROWS, 3)) * [1, 10, 0] + [0, 100, 5], 3)  # the last is constant
    x = np.round(y + random.normal(size=(ROWS, 3)), 3)
    errors = {"mae": metrics.mean_absolute_error(y, x), "rmse": metrics.mean_squared_error(y, x) ** 0.5}
    cases["three values"] = case(x, y, errors | {"r2": metrics.r2_score(y, x)})
    Path(__file__).with_name("scores.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
