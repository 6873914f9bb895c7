"""Time one function of whichever uqlib is first on the path. `benchmarks.speed` runs this file."""

import json
import statistics
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

import uqlib as uq

folder, function, repeats, traced = (
    Path(sys.argv[1]),
    getattr(uq, sys.argv[2]),
    *map(int, sys.argv[3:]),
)
models = [
    uq.FactorModel(*(np.load(file, mmap_mode="r") for file in sorted(one.iterdir())), class_axis=-1)
    for one in sorted(folder.iterdir())
]
mean, loadings = models[0].flat()
few = slice(None, None, len(mean) // 64)
function(uq.FactorModel(mean[few], loadings[few], class_axis=-1))  # compiles

wall, cpu = [], []
for _ in range(repeats):
    start = time.perf_counter(), time.process_time()
    q = [getattr(function(model), "objective", np.nan) for model in models]
    wall.append((time.perf_counter() - start[0]) / len(models))
    cpu.append((time.process_time() - start[1]) / len(models))
if traced:
    tracemalloc.start()
    function(models[0])
memory = tracemalloc.get_traced_memory()[1] / loadings.nbytes
figures = {"wall": statistics.median(wall), "cpu": statistics.median(cpu), "q": np.mean(q)}
print(json.dumps(figures | {"memory": memory, "source": uq.__file__}))
