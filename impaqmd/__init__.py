"""A fast QMD event generator, and impact parameters reconstructed from measured observables.

The public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from impaqmd.version import __version__ as __version__

_HOMES = {
    "FitError": "errors",
    "ImpaqmdError": "errors",
    "InputError": "errors",
    "direct_fit": "recon.direct",
    "direct_statistics": "recon.direct",
    "Geometry": "recon.geometry",
    "Kernel": "recon.kernel",
    "BestRegressor": "recon.learn.best",
    "CNNRegressor": "recon.learn.cnn",
    "explain": "recon.learn.explain",
    "ANNRegressor": "recon.learn.perceptron",
    "train": "recon.learn.train",
    "LightGBMRegressor": "recon.learn.trees",
    "classify": "recon.predict",
    "predict": "recon.predict",
    "reconstruct": "recon.reconstruct",
    "reweight": "recon.reweight",
    "load": "recon.stored",
    "Detector": "sim.acceptance",
    "Beam": "sim.beam",
    "describe": "sim.describe",
    "flow": "sim.flow",
    "fluctuations": "sim.fluctuations",
    "FORCES": "sim.forces",
    "Force": "sim.forces",
    "Generator": "sim.generator",
    "Model": "sim.model",
    "Nuclide": "sim.nuclide",
    "observe": "sim.observe",
    "box_cascade": "sim.probes",
    "matter_potential": "sim.probes",
    "mean_field": "sim.probes",
    "Settings": "sim.settings",
    "simulate": "sim.simulate",
    "merge": "table",
    "read_events": "table",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from impaqmd.errors import FitError as FitError
    from impaqmd.errors import ImpaqmdError as ImpaqmdError
    from impaqmd.errors import InputError as InputError
    from impaqmd.recon.direct import direct_fit as direct_fit
    from impaqmd.recon.direct import direct_statistics as direct_statistics
    from impaqmd.recon.geometry import Geometry as Geometry
    from impaqmd.recon.kernel import Kernel as Kernel
    from impaqmd.recon.learn.best import BestRegressor as BestRegressor
    from impaqmd.recon.learn.cnn import CNNRegressor as CNNRegressor
    from impaqmd.recon.learn.explain import explain as explain
    from impaqmd.recon.learn.perceptron import ANNRegressor as ANNRegressor
    from impaqmd.recon.learn.train import train as train
    from impaqmd.recon.learn.trees import LightGBMRegressor as LightGBMRegressor
    from impaqmd.recon.predict import classify as classify
    from impaqmd.recon.predict import predict as predict
    from impaqmd.recon.reconstruct import reconstruct as reconstruct
    from impaqmd.recon.reweight import reweight as reweight
    from impaqmd.recon.stored import load as load
    from impaqmd.sim.acceptance import Detector as Detector
    from impaqmd.sim.beam import Beam as Beam
    from impaqmd.sim.describe import describe as describe
    from impaqmd.sim.flow import flow as flow
    from impaqmd.sim.fluctuations import fluctuations as fluctuations
    from impaqmd.sim.forces import FORCES as FORCES
    from impaqmd.sim.forces import Force as Force
    from impaqmd.sim.generator import Generator as Generator
    from impaqmd.sim.model import Model as Model
    from impaqmd.sim.nuclide import Nuclide as Nuclide
    from impaqmd.sim.observe import observe as observe
    from impaqmd.sim.probes import box_cascade as box_cascade
    from impaqmd.sim.probes import matter_potential as matter_potential
    from impaqmd.sim.probes import mean_field as mean_field
    from impaqmd.sim.settings import Settings as Settings
    from impaqmd.sim.simulate import simulate as simulate
    from impaqmd.table import merge as merge
    from impaqmd.table import read_events as read_events


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'impaqmd' has no attribute {name!r}")
    return getattr(import_module(f"impaqmd.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
