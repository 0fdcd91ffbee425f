"""CorrFL's three losses (Shaer and Shami, 2023, doi:10.1109/TNSM.2023.3278937), as we read its text.

With n views, W all of them, Wᵢ the same with view i set to zeros, and Hᵢ the latent of Wᵢ:

    L1 = mean over views j    of MSE(wⱼ, decodeⱼ(latent(W)))
    L2 = mean over i and j    of MSE(wⱼ, decodeⱼ(Hᵢ))
    L3 = mean over pairs i, k of 1 − c(Hᵢ, Hₖ)

c is the Pearson correlation over the batch, averaged over latent dimensions. Training minimises L1 + L2 + L3.
Every tensor here has rooms as its first axis, and no room's numbers depend on another's.
"""

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, mse_loss

EPSILON = 1e-9


def errors(views: Tensor, decoded: Tensor, sizes: Tensor) -> Tensor:
    """(rooms, n + 1): the mean over j of MSE(wⱼ, decodeⱼ(H)), where H is latent(W) and then each Hᵢ.

    views is (rooms, n, batch, width), decoded (rooms, n, n + 1, batch, width), and sizes (rooms, n).
    Past a view's own size, both hold zeros.
    """
    squares = mse_loss(decoded, views.unsqueeze(2).expand_as(decoded), reduction="none")
    _, n, batch, _ = views.shape
    return (squares.sum((3, 4)) / (n * batch * sizes.unsqueeze(2))).sum(1)


def correlations(hidden: Tensor) -> Tensor:
    """(rooms, n, n): c(Hᵢ, Hₖ), from the latents Hᵢ as (rooms, n, batch, dimensions)."""
    _, _, batch, dimensions = hidden.shape
    # Each dimension is standardised over the batch, so the mean product of two is their correlation.
    standard = layer_norm(hidden.mT, [batch], eps=EPSILON).flatten(2)
    return torch.bmm(standard, standard.mT) / (batch * dimensions)


def three_losses(errors: Tensor, correlations: Tensor) -> Tensor:
    """(rooms, 3): L1, L2 and L3."""
    n = correlations.shape[1]
    l1, each_hidden = errors.split([1, n], 1)
    l2 = each_hidden.mean(1, keepdim=True)
    l3 = 1 - correlations.triu(1).flatten(1).sum(1, keepdim=True) / (n * (n - 1) / 2)
    return torch.cat([l1, l2, l3], 1)
