"""How often the paired 95% intervals hold the true value, in simulation."""

import numpy as np

from bayescal.evaluation import paired

REPEATS, CORRELATION, RATIO = 10_000, 0.8, 1.3


def coverages(n: int, kind: str, rng: np.random.Generator) -> list[float]:
    b, other = rng.standard_normal((2, REPEATS, n))
    a = RATIO * (CORRELATION * b + np.sqrt(1 - CORRELATION**2) * other)
    bias = 1.0 if kind == "one model biased" else 0.0
    # It makes a normal error a Student's t with 5 degrees of freedom, and keeps its variance.
    heavy = np.sqrt(3 / rng.chisquare(5, a.shape))
    a = a * heavy if "heavy" in kind else a + bias
    b = b * heavy if kind == "both heavy-tailed" else b
    u, v = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    blocks = zip(np.split(a, 20), np.split(b, 20), strict=True)  # the halves take much memory
    rmsep = np.hstack([paired.rmsep_ratio(p * p, q * q, p * q, 0.95)[0] for p, q in blocks])
    cases = [
        (paired.mean_difference(a, b, 0.95), bias),
        (paired.spread_ratio((u * u).sum(1), (v * v).sum(1), (u * v).sum(1), n - 2, 0.95), RATIO),
        (paired.Interval(*rmsep), np.hypot(RATIO, bias)),
    ]
    return [np.mean((found.lower <= truth) & (truth <= found.upper)) for found, truth in cases]


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    print("| errors | samples | bias difference | SEP ratio | RMSEP ratio |\n|---|---|---|---|---|")
    for errors in ("normal", "one model biased", "both heavy-tailed", "one heavy-tailed"):
        for size in (10, 30, 880):
            cells = " | ".join(f"{share:.1%}" for share in coverages(size, errors, generator))
            print(f"| {errors} | {size} | {cells} |")
