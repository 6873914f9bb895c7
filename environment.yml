name: uqlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - anywidget>=0.9.13
  - imagecodecs>=2026.3.6
  - ipywidgets>=8.1,<9
  - joblib>=1.4
  - jupyterlab>=4.2,<5
  - lazy-loader>=0.4
  - matplotlib-base>=3.8.4
  - nbval>=0.11
  - nibabel>=5.3
  - numba>=0.61,<0.69
  - numpy>=2.1
  - pandas>=2.2.2
  - pillow>=10.3
  - pytorch-cpu>=2.6
  - scipy>=1.16
  - setuptools>=77
  - tifffile>=2026.3.3
  - torchdiffeq>=0.2.2
  - tqdm>=4.66
  - pip
  - pip: # uqlib itself, from this folder
      - --editable .
