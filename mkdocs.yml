site_name: cfmatch
site_dir: target/site
use_directory_urls: false  # so that the pages open from disk
theme:
  name: readthedocs
  highlightjs: false  # it loads from a CDN; Pygments colours the code at build time
  navigation_depth: 2
extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            filters: ["!^_"]
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

nav:
  - Overview: index.md
  - Start:
      - A first analysis: first-analysis.md
      - The call and its result: matching.md
      - Inputs: inputs.md
      - R: r.md
  - Choosing a geometry:
      - Geometries: geometries.md
      - Neural geometries: neural.md
      - Comparing geometries: evaluation.md
  - Reading the answer:
      - Errors, bounds and abstentions: trust.md
      - Hidden confounding: sensitivity.md
      - Does the effect vary?: heterogeneity.md
      - Plots: plots.md
      - Reports: reports.md
      - Saving and loading: saving.md
  - Classical designs:
      - Rules and frozen designs: designs.md
      - Optimal matching: optimal.md
      - Parity with R's packages: parity.md
  - Other studies:
      - Three or more arms: arms.md
      - Small trials: trials.md
      - Notes, images and trajectories: media.md
  - Large cohorts:
      - On one machine: throughput.md
      - On a Dask cluster: dask.md
  - Benchmarks:
      - Index: benchmarks.md
      - Quality of the matches: quality.md
      - Ordinary tables: ordinary.md
      - Coverage: coverage.md
      - Small trials: trials-quality.md
      - Notes, images and trajectories: media-quality.md
      - Each feature's cost: features.md
      - The geometries paper: paper.md
      - The small-trials paper: trials-paper.md
  - How it works:
      - Methods: methods.md
      - Equations: equations.md
      - Architecture: architecture.md
      - The neighbour search: search.md
  - API:
      - Calls: api/calls.md
      - Results: api/results.md
      - Geometries: api/geometry.md
      - Simulations: api/datasets.md
      - Kernels: api/kernels.md
