"""Other libraries at the job of a zoo entry. Each fits, and returns a function that predicts."""

import numpy as np


def _by_majority(component, y, count):
    votes = np.zeros((count, y.max() + 1))
    np.add.at(votes, (component[y >= 0], y[y >= 0]), 1)
    return votes.argmax(1)


def gaussian_mixture(per_class, covariance, restarts=1):
    def fit(X, y):
        from sklearn.mixture import GaussianMixture

        count = per_class * (y.max() + 1)
        options = {"covariance_type": covariance, "n_init": restarts, "random_state": 0}
        if per_class == 1:  # The labels start it, as they do ours.
            means = [X[y == label].mean(0) for label in range(count)]
            options |= {"means_init": means, "init_params": "random_from_data"}
        mixture = GaussianMixture(count, **options).fit(X)
        names = _by_majority(mixture.predict(X[y >= 0]), y[y >= 0], count)
        return lambda rows: names[mixture.predict(rows)]

    return fit


def pomegranate(X, y):
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    classes = np.arange(y.max() + 1)
    priors = np.where(y[:, None] < 0, 1 / len(classes), y[:, None] == classes).astype(np.float32)
    parts = [Normal(covariance_type="diag").fit(X[y == label]) for label in classes]
    mixture = GeneralMixtureModel(parts, tol=1e-3 * len(X)).fit(X, priors=priors)
    return lambda rows: mixture.predict(rows).numpy()


def labels_only(name):
    def fit(X, y):
        from sklearn import gaussian_process, linear_model, preprocessing

        scaler = preprocessing.StandardScaler().fit(X)
        model = linear_model.LogisticRegression()
        if name == "gp":
            kernel = 1.0 * gaussian_process.kernels.RBF(X.shape[1] ** 0.5)
            model = gaussian_process.GaussianProcessClassifier(kernel)
        model.fit(scaler.transform(X[y >= 0]), y[y >= 0])
        return lambda rows: model.predict(scaler.transform(rows))

    return fit


def self_training(X, y):
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.semi_supervised import SelfTrainingClassifier

    return SelfTrainingClassifier(MultinomialNB()).fit(X, y).predict


def label_spreading(X, y):
    from sklearn.semi_supervised import LabelSpreading

    fitted = LabelSpreading(kernel="knn", n_neighbors=10, alpha=0.9).fit(X, y)
    return lambda _: fitted.transduction_


def laplace_learning(X, y):
    import graphlearning
    from sklearn.neighbors import NearestNeighbors

    distances, neighbours = NearestNeighbors(n_neighbors=11).fit(X).kneighbors(X)
    graph = graphlearning.weightmatrix.knn(None, 10, knn_data=(neighbours, distances))
    labels = graphlearning.ssl.laplace(graph).fit_predict(np.flatnonzero(y >= 0), y[y >= 0])
    return lambda _: labels


_GRAPHS = {"LabelSpreading": label_spreading, "GraphLearning": laplace_learning}
PEERS = {
    "auto": {"LabelSpreading": label_spreading},
    "joint-mixture": {"GaussianMixture": gaussian_mixture(1, "diag"), "pomegranate": pomegranate},
    "separator-mixture": {"GaussianMixture": gaussian_mixture(3, "diag", 3)},
    "cluster-then-label": {"GaussianMixture": gaussian_mixture(2, "full")},
    "text-mixture": {"SelfTrainingClassifier": self_training},
    "logistic": {"LogisticRegression": labels_only("logistic")},
    "gp": {"GaussianProcessClassifier": labels_only("gp")},
    "graph-prior": _GRAPHS,
}
