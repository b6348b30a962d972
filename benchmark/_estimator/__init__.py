"""Any method on embeddings as a scikit-learn classifier."""

import lazy_loader

# The stub beside this file lists what other packages may import. Each name loads on first use.
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
