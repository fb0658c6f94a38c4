"""A fast QMD event generator, and impact parameters reconstructed from measured observables.

The public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from impaqmd.version import __version__ as __version__

if TYPE_CHECKING:
    from impaqmd.errors import FitError as FitError
    from impaqmd.errors import ImpaqmdError as ImpaqmdError
    from impaqmd.errors import InputError as InputError
    from impaqmd.event_plane.flow import flow as flow
    from impaqmd.files.table import read_events as read_events
    from impaqmd.nuclide import Nuclide as Nuclide
    from impaqmd.recon.analysis.compare import compare as compare
    from impaqmd.recon.analysis.reweight import reweight as reweight
    from impaqmd.recon.analysis.unfold import unfold as unfold
    from impaqmd.recon.explain import explain as explain
    from impaqmd.recon.export.export import export as export
    from impaqmd.recon.fit.direct import direct_fit as direct_fit
    from impaqmd.recon.fit.direct import direct_statistics as direct_statistics
    from impaqmd.recon.glauber.model.table import glauber as glauber
    from impaqmd.recon.kernel.geometry import Geometry as Geometry
    from impaqmd.recon.kernel.kernel import Kernel as Kernel
    from impaqmd.recon.learn.models.best import BestRegressor as BestRegressor
    from impaqmd.recon.learn.models.cnn import CNNRegressor as CNNRegressor
    from impaqmd.recon.learn.models.perceptron import ANNRegressor as ANNRegressor
    from impaqmd.recon.learn.models.trees import LightGBMRegressor as LightGBMRegressor
    from impaqmd.recon.load import load as load
    from impaqmd.recon.predict import classify as classify
    from impaqmd.recon.predict import predict as predict
    from impaqmd.recon.reconstruct import reconstruct as reconstruct
    from impaqmd.recon.train import train as train
    from impaqmd.sim.describe import describe as describe
    from impaqmd.sim.detector.acceptance import Detector as Detector
    from impaqmd.sim.events.generator import Generator as Generator
    from impaqmd.sim.four_vectors import particles as particles
    from impaqmd.sim.merge import merge as merge
    from impaqmd.sim.observe import observe as observe
    from impaqmd.sim.settings import Settings as Settings
    from impaqmd.sim.setup.beam import Beam as Beam
    from impaqmd.sim.setup.forces import FORCES as FORCES
    from impaqmd.sim.setup.forces import Force as Force
    from impaqmd.sim.setup.model import Model as Model
    from impaqmd.sim.simulate import simulate as simulate
    from impaqmd.sim.studies.fluctuations import fluctuations as fluctuations
    from impaqmd.sim.studies.probes import box_cascade as box_cascade
    from impaqmd.sim.studies.probes import matter_potential as matter_potential
    from impaqmd.sim.studies.probes import mean_field as mean_field

_NAMES = {
    "errors": "FitError ImpaqmdError InputError",
    "files.table": "read_events",
    "event_plane.flow": "flow",
    "nuclide": "Nuclide",
    "recon.analysis.compare": "compare",
    "recon.analysis.reweight": "reweight",
    "recon.analysis.unfold": "unfold",
    "recon.explain": "explain",
    "recon.export.export": "export",
    "recon.fit.direct": "direct_fit direct_statistics",
    "recon.glauber.model.table": "glauber",
    "recon.learn.models.best": "BestRegressor",
    "recon.learn.models.cnn": "CNNRegressor",
    "recon.learn.models.perceptron": "ANNRegressor",
    "recon.learn.models.trees": "LightGBMRegressor",
    "recon.load": "load",
    "recon.predict": "classify predict",
    "recon.reconstruct": "reconstruct",
    "recon.kernel.geometry": "Geometry",
    "recon.kernel.kernel": "Kernel",
    "recon.train": "train",
    "sim.describe": "describe",
    "sim.detector.acceptance": "Detector",
    "sim.events.generator": "Generator",
    "sim.merge": "merge",
    "sim.observe": "observe",
    "sim.four_vectors": "particles",
    "sim.settings": "Settings",
    "sim.setup.beam": "Beam",
    "sim.setup.forces": "FORCES Force",
    "sim.setup.model": "Model",
    "sim.simulate": "simulate",
    "sim.studies.fluctuations": "fluctuations",
    "sim.studies.probes": "box_cascade matter_potential mean_field",
}
_HOMES = {name: f"impaqmd.{home}" for home, names in _NAMES.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'impaqmd' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
