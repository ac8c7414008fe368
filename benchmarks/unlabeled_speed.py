"""PLSR with up to 100,000 unlabeled spectra, against scikit-learn's PCA and a grid search."""

import tracemalloc

import numpy as np
from harness import report, seconds
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayescal as bc


def ours(X, y, unlabeled):
    """With selection="minimum", every rank and number of factors up to 25 is cross-validated."""
    return bc.PLSR(selection="minimum", random_state=0).fit(X, y, unlabeled=unlabeled)


def leading(scores, rank):
    return scores[:, :rank]


def peer(X, y, unlabeled):
    """One PCA, then a coarser grid than ours: every fifth rank, with all its numbers of factors."""
    scores = PCA(25).fit(np.vstack([X, unlabeled])).transform(X)
    grid = [
        {
            "functiontransformer__kw_args": [{"rank": rank}],
            "plsregression__n_components": range(1, rank + 1),
        }
        for rank in range(5, 26, 5)
    ]
    pipeline = make_pipeline(FunctionTransformer(leading), PLSRegression(scale=False))
    return GridSearchCV(pipeline, grid, scoring="neg_mean_squared_error", cv=10).fit(scores, y)


if __name__ == "__main__":
    labeled = bc.datasets.simulate(60, 700, random_state=1)
    X, y = labeled.spectra.values, labeled.nitrogen.values
    unlabeled = bc.datasets.simulate(100_000, 700, random_state=2).spectra.values
    other = bc.datasets.simulate(7000, 700, random_state=3).spectra.values
    ours(X, y, other)
    peer(X, y, other)
    times = {n: seconds(lambda n=n: ours(X, y, unlabeled[:n])) for n in (25_000, 50_000, 100_000)}
    peer_time = seconds(lambda: peer(X, y, unlabeled))
    report("PLSR.fit, 60 labeled and 100,000 unlabeled × 700", times[100_000], peer_time, 2)
    print("By number:", ", ".join(f"{n:,} in {time:.2f} s" for n, time in times.items()))
    tracemalloc.start()
    ours(X, y, unlabeled)
    peak = tracemalloc.get_traced_memory()[1]
    print(f"Extra memory: {peak / 1e6:.0f} MB, for {unlabeled.nbytes / 1e6:.0f} MB of spectra")
