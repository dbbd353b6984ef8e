"""The image that best fits a field of forward differences."""

from functools import lru_cache

import numpy as np
from scipy import fft

from heatlight.model.arrays import FloatImage


def integrate_gradients(
    along_x: FloatImage, along_y: FloatImage, *, flatness: float = 0.0
) -> FloatImage:
    """The zero-mean image whose `gradients` are nearest to these, both (H, W).

    `flatness` weighs a further cost on the square of the image itself.
    """
    inflow = np.zeros(along_x.shape, dtype=np.float32)
    inflow[:, 1:] += along_x[:, :-1]
    inflow[:, :-1] -= along_x[:, :-1]
    inflow[1:] += along_y[:-1]
    inflow[:-1] -= along_y[:-1]
    spectrum = fft.dctn(inflow, overwrite_x=True) * _inverse_laplacian(*inflow.shape, flatness)
    return fft.idctn(spectrum, overwrite_x=True)


@lru_cache(maxsize=4)
def _inverse_laplacian(height: int, width: int, flatness: float) -> FloatImage:
    down, across = (4 * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2 for n in (height, width))
    eigenvalues = (down[:, None] + across + flatness).astype(np.float32)
    eigenvalues[0, 0] = np.inf
    return 1 / eigenvalues
