"""The cost of a trip from a raw frame, with nothing encoded or tuned.

The data is the cost of 210 trips between Sydney, Canberra and Melbourne by each of four modes, from
a 1987 study (Greene and Hensher, 1997, in the LIMDEP 7.0 manual). It is in the public domain, and
comes with statsmodels.
"""

from statsmodels.datasets import modechoice

from sklearn_mle import GaussianMLERegressor, HeteroscedasticMLERegressor, compare_models

names = {"invt": "minutes", "ttme": "waiting", "hinc": "income", "psize": "party"}
trips = modechoice.load_pandas().data.rename(columns=names)
trips["mode"] = trips["mode"].map({1: "air", 2: "train", 3: "bus", 4: "car"})
X, dollars = trips[["mode", *names.values()]], trips["invc"]

model = HeteroscedasticMLERegressor(terms="auto").fit(X, dollars)
print(model.summary(), end="\n\n")
models = {"straight lines": GaussianMLERegressor(), "automatic terms": model}
print(compare_models(models, X, dollars, groups=trips["individual"]))
