"""The estimator's default beside 10-neighbour `LabelSpreading`, as whole processes.

Each process starts Python, imports, loads a table, and labels all its rows. The best of three.
"""

import subprocess
import sys
import tempfile

import numpy as np
from common import describe_machine, keep_labels, table, timed
from datasets import curved_classes

ESTIMATORS = {
    "LabelSpreading": "from sklearn.semi_supervised import LabelSpreading\n"
    "model = LabelSpreading(kernel='knn', n_neighbors=10, alpha=0.9)",
    "auto": "from ssl_ppl import SemiSupervisedClassifier\nmodel = SemiSupervisedClassifier()",
}
JOB = """
import sys, numpy as np
X, y, truth = np.load(sys.argv[1]).values()
print(100 * np.mean(model.fit(X, y).transduction_ != truth))
"""


def compare(num_rows, num_columns, num_classes, per_class, noise):
    X, truth = curved_classes(num_rows, num_columns, num_classes, noise)
    cells, seconds = [f"{num_rows:,} x {num_columns}, {num_classes} classes"], []
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := f"{folder}/table.npz", X, keep_labels(truth, per_class), truth)
        for script in ESTIMATORS.values():
            command = [sys.executable, "-W", "ignore", "-c", script + JOB, path]
            runs = [timed(subprocess.check_output, command) for _ in range(3)]
            seconds.append(min(elapsed for elapsed, _ in runs))
            cells += [f"{seconds[-1]:.1f}", f"{float(runs[0][1]):.1f}"]
    return *cells, f"{seconds[1] / seconds[0]:.2f}"


if __name__ == "__main__":
    describe_machine()
    header = ["table", "LabelSpreading (s)", "error (%)", "auto (s)", "error (%)", "time ratio"]
    shapes = [(1500, 241, 2, 50, 5.0), (100_000, 16, 26, 10, 1.0)]
    table(header, (compare(*shape) for shape in shapes))
