"""Times the exact kNN peers on one set: `FILE.npz K`. Prints the events a second of each, as JSON."""

import json
import sys
import time
import warnings

import faiss
import numpy as np
import pykdtree.kdtree
import pynanoflann
import scipy.spatial
import sklearn.neighbors
import sklearnex.neighbors

warnings.simplefilter("ignore")
data, k = np.load(sys.argv[1]), int(sys.argv[2])
points, labels, queries = data["points"].astype(np.float32), data["labels"], data["queries"].astype(np.float32)
axes = np.linalg.eigh(np.cov(points.T))[1].astype(np.float32)


def classifier(library, algorithm):
    return lambda points: library.KNeighborsClassifier(k, algorithm=algorithm).fit(points, labels).predict_proba


def voting(build):
    def fit(points):
        search = build(points)
        return lambda queries: labels[search(queries).reshape(len(queries), k)].mean(1)

    return fit


def flat(points):
    index = faiss.IndexFlatL2(points.shape[1])
    index.add(points)
    return lambda queries: index.search(queries, k)[1]


def kd(tree):
    return lambda points: (lambda index: lambda queries: index.query(queries, k)[1])(tree(points, leafsize=32))


def nanoflann(points):
    index = pynanoflann.KDTree(k, leaf_size=32)
    index.fit(points)
    return lambda queries: index.kneighbors(queries)[1]


SCANS = {"intelex brute force": classifier(sklearnex.neighbors, "brute"), "Faiss flat": voting(flat)}
TREES = {
    "intelex kd-tree": classifier(sklearnex.neighbors, "kd_tree"),
    "SciPy": voting(kd(scipy.spatial.KDTree)),
    "pykdtree": voting(kd(pykdtree.kdtree.KDTree)),
    "nanoflann": voting(nanoflann),
}


def rate(search, count, rounds):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        search(queries[:count])
        times.append(time.perf_counter() - start)
    return len(queries[:count]) / float(np.median(times))


searches = {"scikit-learn": classifier(sklearn.neighbors, "auto")(points)}
searches |= {name: fit(points) for name, fit in (SCANS | TREES).items()}
for name, fit in TREES.items():  # Trees get the principal axes too, as eventsieve's does.
    searches[f"{name}, principal axes"] = (lambda search: lambda queries: search(queries @ axes))(fit(points @ axes))
# A first pass of about 0.1 s each finds the contenders; those, and scikit-learn, are then timed in full.
rough = {name: rate(search, max(int(rate(search, 64, 1) / 10), 256), 1) for name, search in searches.items()}
contenders = {"scikit-learn", *sorted(rough, key=rough.get)[-3:]}
print(json.dumps({name: rate(searches[name], max(int(rough[name] / 2), 1000), 3) for name in contenders}))
