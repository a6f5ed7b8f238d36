"""What the entries of the zoo share.

The folders hold bases, classifiers and densities. This module gathers the few names from the layers
below in which every model is written, so that a file's other imports are those particular to it.
"""

from ssl_ppl.core.model import Accepts as Accepts
from ssl_ppl.core.model import Model as Model
from ssl_ppl.core.programs.tracing import Values as Values
from ssl_ppl.core.rows.data import Data as Data
from ssl_ppl.core.rows.data import ModelLike as ModelLike
from ssl_ppl.core.rows.dataset import POOL_SAMPLE as POOL_SAMPLE
from ssl_ppl.core.rows.dataset import Dataset as Dataset
from ssl_ppl.core.rows.tiles import Static as Static
from ssl_ppl.storage.forms import saved as saved
