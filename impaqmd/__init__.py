"""A fast QMD event generator, and impact parameters reconstructed from measured observables.

`__init__.pyi` lists the public names. Each loads on first use, so importing costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in __all__ if name != "__version__"]
