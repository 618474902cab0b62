"""Outside reference answers, read in place from ../shared/data."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def cases(folder, keep=lambda case: True):
    """Return a test parameter per case. Without the data they skip, and in CI they fail."""
    paths = sorted((DATA / folder).glob("*.json"))
    if not paths:
        reason = f"the reference data is not at ../shared/data/{folder}"
        if os.environ.get("CI"):
            raise FileNotFoundError(reason)
        return [pytest.param(None, marks=pytest.mark.skip(reason=reason))]
    loaded = [{"name": path.stem} | json.loads(path.read_text()) for path in paths]
    return [pytest.param(case, id=case["name"]) for case in loaded if keep(case)]


def frame(case):
    return pd.read_csv(DATA / "reference" / f"{case['name']}.csv")


def joined(entry):
    return np.array([entry["intercept"], *entry["coef"]], dtype=float)


def digits(values, certified):
    return -np.log10(np.abs(np.asarray(values) / certified - 1).max() + 1e-17)
