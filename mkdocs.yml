site_name: bayescal
site_description: Bayesian calibration of near-infrared spectra
theme: readthedocs
extra_css: [style.css]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__

nav:
  - A first calibration:
      - Start here: index.md
      - Files: files.md
      - Which rows are one sample: samples.md
      - The default model: autogpr.md
  - Check it:
      - Validation: validation.md
      - Comparing models: comparing.md
  - Run it daily:
      - Predict, decide and monitor: daily.md
  - When conditions change:
      - Adapt, correct, transfer, update: new-conditions.md
  - Hand it over:
      - Export: handover.md
      - Model files: model-files.md
  - Build your own model:
      - Models in Python: models.md
      - One Gaussian process: gp.md
      - Kernels, covariates and noise: own-model.md
      - Priors: priors.md
      - Your own GP in PyMC: custom-gp.md
      - Preprocessing and splits: preprocessing.md
      - PLSR, PCR and LS-SVM: baselines.md
      - Unlabeled spectra: unlabeled.md
  - Reference:
      - Command line: cli.md
      - API: api.md
      - Plots: plots.md
      - Glossary: glossary.md
      - Troubleshooting: troubleshooting.md
      - Methods: methods.md
      - Accuracy: accuracy.md
      - Performance: performance.md
      - File schema: file-schema.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - tables
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
