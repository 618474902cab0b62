"""Five sensors predict a sixth, whose unusual readings are flagged as they arrive.

The readings are simulated. The sixth sensor drifts slowly, is noisier under a high load, and has
three faults.
"""

import numpy as np

from sklearn_mle import HeteroscedasticMLERegressor

generator, minutes = np.random.default_rng(0), np.arange(12_000)
load = generator.normal(size=len(minutes))
others = load[:, None] * [1, 0.8, 0.5, -0.4, 0] + generator.normal(0, 0.5, (len(minutes), 5))
noise = generator.normal(0, 0.2 * np.exp(others[:, 0] / 3))
sixth = others @ [0.5, 0.3, -0.2, 0.1, 0.4] + minutes / 40_000 + noise
faults = [3100, 7777, 11_020]
sixth[faults] += 2.5

model = HeteroscedasticMLERegressor(forgetting=0.001).partial_fit(others[:600], sixth[:600])
for hour in np.split(minutes[600:], 190):
    usual = model.predict_dist(others[hour]).covers(sixth[hour], coverage=0.99999)
    for minute in hour[~usual]:
        low, high = model.predict_interval(others[[minute]])[0]
        print(f"minute {minute}: read {sixth[minute]:.2f}, expected {low:.2f} to {high:.2f}")
    model.partial_fit(others[hour], sixth[hour], sample_weight=usual)  # faults teach it nothing
print(f"The faults were at minutes {faults}.")
