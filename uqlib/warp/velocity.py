"""The stationary velocity field V, and its flow dΦ/dt = V(Φ). The frame is [−1, 1]ᴰ."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchdiffeq import odeint

WIDTH = 32
FREQUENCIES = 3


def lattice(shape: Sequence[int]) -> Tensor:
    """Points (*shape, D) that span the frame."""
    axes = [torch.linspace(-1, 1, side) for side in shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)


class Velocity(nn.Module):
    """A small network from position to velocity, which starts at zero: the identity warp.

    If `conditional`, an encoder of the image sets its last layer, so each image has its own field.
    """

    def __init__(self, shape: Sequence[int], *, conditional: bool = False) -> None:
        super().__init__()
        self.ndim, self.conditional = len(shape), conditional
        self.features = nn.Sequential(
            nn.Linear(self.ndim * (1 + 2 * FREQUENCIES), WIDTH),
            nn.Tanh(),
            nn.Linear(WIDTH, WIDTH),
            nn.Tanh(),
        )
        self.last = nn.Parameter(torch.zeros(1, WIDTH, self.ndim))
        if conditional:
            seen = [min(side, 14) for side in shape]
            head = nn.Linear(128, WIDTH * self.ndim, bias=False)
            nn.init.zeros_(head.weight)
            pool = nn.AdaptiveAvgPool2d if self.ndim == 2 else nn.AdaptiveAvgPool3d
            layers = (nn.Flatten(), nn.Linear(math.prod(seen), 128), nn.SiLU(), head)
            self.encoder = nn.Sequential(pool(tuple(seen)), *layers)

    def flow(
        self, points: Tensor, times: Sequence[float], images: Tensor | None, steps: int
    ) -> Tensor:
        """Φ_t(points) for `times`, which start at 0, by RK4 with `steps` steps per unit of time.

        `points` (*G, D) gives (len(times), B, *G, D). B is 1, or the number of `images` (B, *S).
        """
        last: Tensor = self.last
        if images is not None:
            last = last + self.encoder(images[:, None]).view(-1, WIDTH, self.ndim) / 4
        frequencies = torch.arange(1, FREQUENCIES + 1).to(points) * torch.pi / 2

        # Φ_t is the flow of t·V at time 1, and the solver cannot step through a very short time.
        end = times[-1] or 1.0
        last, shares = end * last, points.new_tensor([t / end for t in times])

        def velocity(t: Tensor, x: Tensor) -> Tensor:
            angles = (x[..., None] * frequencies).flatten(-2)
            features = self.features(torch.cat([x, angles.sin(), angles.cos()], dim=-1))
            return (features @ last) * (1 - x * x)  # points slide along the frame, never across it

        start = points.reshape(1, -1, self.ndim).expand(len(last), -1, -1)
        options = {"step_size": 1 / math.ceil(abs(end) * steps)}
        path = odeint(velocity, start, shares, method="rk4", options=options)
        return path.unflatten(2, points.shape[:-1])
