"""Our most accurate model: trees and networks together, on every observable.

Most of its gain over the paper comes from the features: the event's shape and the spectators'
charges. Trees and networks err differently, so their mean does a little better than either.
"""

import numpy as np

from impaqmd.recon.base.arrays import Array
from impaqmd.recon.learn.inputs.held_out import LabelledEvents
from impaqmd.recon.learn.models.estimator import Curve, Regressor, State
from impaqmd.recon.learn.models.perceptron import ANNRegressor
from impaqmd.recon.learn.models.trees import LightGBMRegressor

_NETWORKS = 2  # Dense networks, which differ in their random starts. By hand.


class BestRegressor(Regressor):
    """b [fm] by a weighted mean of boosted trees and two dense networks.

    Args:
        features: Columns to learn from. Default: every observable of our tables but the spectrum.
        rounds: The most trees. A network has at most a twentieth as many epochs.
        validation: The share of events that is held out, up to 50,000.
        seed: Of that choice, and of the learners.

    >>> b = np.linspace(0, 8, 500)
    >>> impaqmd.BestRegressor(rounds=60).fit(100 - 10 * b[:, None], b).predict([[60]]).round()
    array([4.])
    """

    kind = "best"
    _learned = "shares"
    _usual_features = ()

    def _members(self) -> list[Regressor]:
        network = ANNRegressor(rounds=-(-self.rounds // 20))
        return [LightGBMRegressor(rounds=self.rounds, learning_rate=0.06), *[network] * _NETWORKS]

    def _learn(
        self, training: LabelledEvents, held: LabelledEvents, random: np.random.Generator
    ) -> tuple[State, Curve]:
        """The curve is that of the trees, and then of the whole."""
        from scipy.optimize import nnls

        learned = [member._learn(training, held, random) for member in self._members()]
        state = {f"{k}_{name}": x for k, (own, _) in enumerate(learned) for name, x in own.items()}
        estimates, root = self._estimates(state, held.x), np.sqrt(held.weight)
        shares = nnls(estimates * root[:, None], held.b * root)[0] + 1e-9
        state["shares"] = shares / shares.sum()
        return state, [*learned[0][1], held.errors(estimates @ state["shares"])]

    def _estimate(self, state: State, x: Array) -> Array:
        return self._estimates(state, x) @ state["shares"]

    def _estimates(self, state: State, x: Array) -> Array:
        columns = []
        for k, member in enumerate(self._members()):
            own = {name[2:]: value for name, value in state.items() if name.startswith(f"{k}_")}
            columns.append(member._estimate(own, x))
        return np.column_stack(columns)
