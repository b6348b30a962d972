"""Stored records to tables, figures, pages and comparisons. Reached through the command line."""

import lazy_loader

# Each name in the stub beside this file loads on first use.
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
