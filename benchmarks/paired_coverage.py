"""How often the paired 95% intervals hold the true value, in simulation."""

import numpy as np

from bayescal.evaluation import paired

REPEATS, CORRELATION, RATIO = 5000, 0.8, 1.3


def coverages(n: int, kind: str, rng: np.random.Generator) -> list[float]:
    b, other = rng.standard_normal((2, REPEATS, n))
    a = RATIO * (CORRELATION * b + np.sqrt(1 - CORRELATION**2) * other)
    bias = 1.0 if kind == "one model biased" else 0.0
    scale = rng.chisquare(5, a.shape) ** -0.5 if kind == "Student's t, 5 df" else 1.0
    a, b = scale * a + bias, scale * b
    u, v = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    cases = [
        (paired.mean_difference(a, b, 0.95), bias),
        (paired.spread_ratio((u * u).sum(1), (v * v).sum(1), (u * v).sum(1), n - 2, 0.95), RATIO),
        (paired.rmsep_ratio(a * a, b * b, a * b, 0.95)[0], np.hypot(RATIO, bias)),
    ]
    return [np.mean((found.lower <= truth) & (truth <= found.upper)) for found, truth in cases]


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    print("| errors | samples | bias difference | SEP ratio | RMSEP ratio |\n|---|---|---|---|---|")
    for errors in ("normal", "one model biased", "Student's t, 5 df"):
        for size in (10, 30, 880):
            cells = " | ".join(f"{share:.1%}" for share in coverages(size, errors, generator))
            print(f"| {errors} | {size} | {cells} |")
