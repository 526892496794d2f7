"""The data sets that ship with the package. README.md beside them gives their sources."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

SHIPPED = {path.name: path for path in Path(__file__).parent.glob("*.csv")}


def cushings() -> "pd.DataFrame":
    """Load the urinary excretion of two steroids in 27 patients with Cushing's syndrome.

    From Aitchison and Dunsmore (1975), as distributed in R's MASS.

    Returns
    -------
    pandas.DataFrame
        One row for each patient, with `Tetrahydrocortisone`, `Pregnanetriol` and `Type`.

    Examples
    --------
    >>> import bvmbench as bb
    >>> len(bb.cushings())
    27
    """
    import pandas as pd

    return pd.read_csv(SHIPPED["cushings.csv"])
