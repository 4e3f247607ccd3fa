"""The names of hermes_usage_sync.py, which locates, reads, books and prices for the views.

An installed plugin has its own copy in this folder. In a checkout and in a wheel the file is two folders up.
Either way it is loaded as a part of this package, so that Hermes' sys.path stays as it is.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hermes_usage_sync import *  # noqa: F403
    from hermes_usage_sync import __version__ as __version__
else:
    folders = sys.modules[__package__].__path__
    folders.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))
    try:
        from .hermes_usage_sync import *  # noqa: F403
        from .hermes_usage_sync import __version__ as __version__
    finally:
        folders.pop()
