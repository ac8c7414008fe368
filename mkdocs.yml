site_name: bayescal
site_description: Bayesian calibration of near-infrared spectra
theme: readthedocs
extra_css: [tables.css]

nav:
  - Quick start: index.md
  - Data:
      - Files: files.md
      - Preprocessing: preprocessing.md
  - Models:
      - AutoGPR: autogpr.md
      - Gaussian process: gp.md
      - Priors: priors.md
      - PLSR, PCR and LS-SVM: baselines.md
      - Unlabeled spectra: unlabeled.md
      - Model files: model-files.md
  - Evaluation:
      - Comparing models: comparing.md
      - Plots: plots.md
      - Validation: validation.md
      - Routine use: routine.md
  - Reference:
      - Command line: cli.md
      - Accuracy: accuracy.md
      - Performance: performance.md
      - Troubleshooting: troubleshooting.md
      - API: api.md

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
