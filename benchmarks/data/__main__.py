"""Train the networks of one data set, unless their weights are in build/paper."""

import argparse

from benchmarks.data import hippocampus, networks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", choices=["lidc", "camvid", "hippocampus"])
name = parser.parse_args().data
if name == "hippocampus":
    hippocampus.ensemble_logits()
else:
    networks.trained(name)
