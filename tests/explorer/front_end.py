"""A browser, played in Python."""

import numpy as np

TEXT = ["<img src=x onerror=alert(1)></script>", r"_$\broken{$"]


def request(explorer, kind, **content):
    """Send what the front end would, and return the reply."""
    replies = []
    explorer.send = lambda reply, buffers: replies.append(
        reply | {"arrays": dict(zip(reply["buffers"], buffers, strict=True))}
    )
    now = {"image": explorer.scene["image"], "rotation": explorer.edits["rotation"], "set": 0}
    explorer._handle_custom_msg({"kind": kind, "ticket": "1"} | now | content, [])
    return replies[0]


def decode(patch, z, regions=()):
    """A patch's labels for the sliders `z`, one row for each set."""
    labels, counts, rivals = (
        np.frombuffer(patch["arrays"][name], "<u2").copy()
        for name in ("leaders", "counts", "rivals")
    )
    lines = np.frombuffer(patch["arrays"]["lines"], "<i2").reshape(len(z[0]) + 1, -1)
    everywhere = np.tile(np.array(z[0], float), (*patch["shape"], 1))
    for region, own in zip(regions, z[1:], strict=True):
        everywhere[tuple(slice(*side) for side in region["box"])] += np.dot(region["turn"], own)
    everywhere = everywhere.reshape(len(labels), -1)
    for point, own in enumerate(np.split(np.arange(len(rivals)), counts.cumsum(dtype=int)[:-1])):
        if len(own) and (scores := np.r_[1, everywhere[point]] @ lines[:, own]).max() > 0:
            labels[point] = rivals[own[scores.argmax()]]
    return labels.reshape(patch["shape"]).squeeze()


def painted(explorer):
    return decode(explorer.scene["overview"], explorer.edits["z"], explorer.scene["regions"])
