"""Real data for the entries with margins and penalties on the pool."""

import numpy as np
import pandas as pd

import ssl_ppl
from showcases import Showcase, against, of_chapelle, of_ordinary, with_labels
from ssl_ppl import models


def price_errors(folder, repeats):
    """The root mean square error with the ADJ rule and without, in percent of the prices' spread.

    One wild fit can decide the mean, so there are four draws for each repeat.
    """
    diamonds = pd.read_parquet(folder / "mixed" / "diamonds.parquet")[:2000]
    length, price = diamonds[["x"]].to_numpy(float), diamonds.price.to_numpy(float)

    def error(criterion, seed):
        model = models.AdaptiveRegularization(criterion=criterion)
        known = np.random.default_rng(seed).permutation(len(price)) < 20
        fitted = ssl_ppl.fit(model, length, np.where(known, price, np.nan), task="regression")
        return 100 * np.sqrt(np.mean((fitted.predict(length) - price)[~known] ** 2)) / price.std()

    return [np.mean([error(own, seed) for seed in range(4 * repeats)]) for own in ("adj", None)]


SHOWCASES = [
    Showcase(
        "transductive-svm",
        "Chapelle's Text, 10 labels",
        "`pool_weight=0`",
        against("transductive-svm", models.TransductiveSVM(pool_weight=0), of_chapelle("Text", 10)),
        "40.37 (the book's TSVM, 12 splits)",
    ),
    Showcase(
        "max-entropy-discrimination",
        "splice sites, 40 labels",
        "`pool_weight=0`",
        against(
            "max-entropy-discrimination",
            models.MaxEntropyDiscrimination(pool_weight=0),
            of_ordinary("splice"),
        ),
    ),
    Showcase(
        "null-category",
        "8 x 8 digits, 80 labels",
        "`pool_weight=0`",
        against("null-category", models.NullCategory(pool_weight=0), of_ordinary("digits")),
    ),
    Showcase(
        "restricted-bayes",
        "splice sites, 40 labels",
        "`cluster_share=0`",
        against("restricted-bayes", models.RestrictedBayes(cluster_share=0), of_ordinary("splice")),
    ),
    Showcase(
        "anderson-logistic",
        "census incomes (ada), 100 labels a class, though one class is a quarter of the rows",
        "`logistic`",
        against("anderson-logistic", "logistic", with_labels("ada", 100)),
    ),
    Showcase(
        "adaptive-regularization",
        'a diamond\'s price from its length, 20 prices, `criterion="adj"` (RMS error, % of spread)',
        "`criterion=None`",
        price_errors,
    ),
]
