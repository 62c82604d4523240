# Network outputs live in a cache outside every stage's outputs, so an interrupted stage resumes.
# Results are `persist`: DVC does not delete them before a stage that may then fail.

stages:
  data:
    foreach: ["${benchmark}", "${training}"]
    do:
      cmd: python -m pipeline data ${item}
      deps: [data, pipeline/data.py, coloc/datasets]
      params: [subset]
      outs:
        - work/datasets/${item}/groups.csv: {cache: false}
        - work/datasets/${item}/truth.csv: {cache: false}

  features:
    foreach: ["${benchmark}", "${training}"]
    do:
      cmd: python -m pipeline features ${item}
      deps:
        - work/datasets/${item}/groups.csv
        - pipeline/features.py
        - coloc/backbones/networks.py
      outs:
        - work/features/${item}.txt: {cache: false}

  constants:
    foreach: ["${training}"]
    do:
      cmd: python -m pipeline constants ${item}
      deps:
        - work/features/${item}.txt
        - work/datasets/${item}/truth.csv
        - pipeline/constants.py
        - coloc/localizers/mewc.py
        - coloc/methods/mewc/triplet.py
        - coloc/methods/mewc/candidates.py
      outs:
        - results/constants: &kept {cache: false, persist: true}

  shared-code:
    cmd: python -m pipeline shared
    deps:
      - pipeline/localize.py
      - coloc/boxes.py
      - coloc/grids.py
      - coloc/parallel.py
      - coloc/scoring.py
      - coloc/settings.py
      - coloc/localizers/group.py
    outs:
      - work/shared-code.txt: {cache: false}

  mewc:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${mewc.variants}
    cmd: &localize python -m pipeline localize ${item.dataset} ${item.variant}
    deps:
      - &features work/features/${item.dataset}.txt
      - &truth work/datasets/${item.dataset}/truth.csv
      - results/constants
      - &shared work/shared-code.txt
      - coloc/localizers/mewc.py
      - coloc/methods/mewc/candidates.py
      - coloc/methods/mewc/triplet.py
      - coloc/cliques
    params: [mewc.defaults, "mewc.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/mewc/${item.variant}: *kept

  asoc:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${asoc.variants}
    cmd: *localize
    deps:
      - *features
      - *truth
      - *shared
      - coloc/localizers/asoc.py
      - coloc/methods/asoc.py
      - coloc/methods/ddt.py
    params: [asoc.defaults, "asoc.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/asoc/${item.variant}: *kept

  baselines:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${baselines.variants}
    cmd: *localize
    deps:
      - *features
      - *truth
      - *shared
      - coloc/localizers/baselines.py
      - coloc/methods/ddt.py
    params: [baselines.defaults, "baselines.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/baselines/${item.variant}: *kept

  consensus:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${consensus.variants}
    cmd: *localize
    deps:
      - *features
      - *truth
      - *shared
      - coloc/localizers/consensus.py
      - coloc/methods/consensus
      - coloc/cliques/sweep.py
      - coloc/constants/generic_mean.txt
    params: [consensus.defaults, "consensus.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/consensus/${item.variant}: *kept

  detector:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${detector.variants}
    cmd: *localize
    deps:
      - *features
      - *truth
      - *shared
      - coloc/localizers/detector.py
      - coloc/methods/mewc/candidates.py
      - coloc/methods/consensus/discovery.py
      - coloc/methods/consensus/presence.py
      - coloc/cliques/sweep.py
      - coloc/constants/generic_mean.txt
    params: [detector.defaults, "detector.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/detector/${item.variant}: *kept

  studies:
    matrix:
      dataset: ["${benchmark}"]
    cmd: python -m pipeline studies ${item.dataset}
    deps:
      - *features
      - *truth
      - pipeline/studies.py
      - *shared
      - coloc/cliques/sweep.py
      - coloc/localizers/consensus.py
      - coloc/localizers/detector.py
      - coloc/methods/consensus
      - coloc/constants/generic_mean.txt
    params: [studies, consensus.defaults, consensus.variants.consensus]
    outs:
      - results/predictions/${item.dataset}/studies.csv: *kept

  other-data:
    foreach: ${datasets}
    do:
      cmd: python -m pipeline data ${key}
      always_changed: true  # it may be there by now, and a user's folder may have grown
      outs:
        - work/datasets/${key}/groups.csv: {cache: false}
        - work/datasets/${key}/truth.csv: {cache: false}

  other-localize:
    foreach: ${datasets}
    do:
      cmd: python -m pipeline localize ${key}
      deps:
        - work/datasets/${key}/groups.csv
        - work/datasets/${key}/truth.csv
        - *shared
        - coloc/localizers
        - coloc/methods
        - coloc/methods/consensus
        - coloc/cliques
        - coloc/constants
      params:
        - datasets.${key}
        - mewc.defaults
        - mewc.variants.mewc-vgg16
        - mewc.variants.mewc-resnet18
        - asoc.defaults
        - asoc.variants.asoc
        - baselines.defaults
        - consensus.defaults
        - consensus.variants.consensus
        - detector.defaults
      outs:
        - results/predictions/${key}: *kept

  notebook:
    foreach:
      asoc: {table: asoc-1, runs: asoc, also: baselines, keys: asoc}
      mewc: {table: mewc-3, runs: mewc/mewc-vgg16, also: baselines, keys: mewc.defaults}
      mewc-solvers: {table: mewc-1, runs: mewc, also: baselines/whole-image, keys: mewc}
      mewc-graphs: {table: mewc-2, runs: mewc, also: baselines/whole-image, keys: mewc}
      consensus: {table: beyond, runs: consensus, also: studies.csv, keys: consensus}
    do:
      cmd: python -m pipeline render ${key}
      deps:
        - notebooks/${key}.ipynb
        - results/predictions/${benchmark}/${item.runs}
        - results/predictions/${benchmark}/boxes.txt
        - results/predictions/${benchmark}/${item.also}
        - data/published.csv
        - pipeline/report
      params: ["${item.keys}"]
      outs:
        - results/notebooks/${key}.ipynb: *kept
        - results/tables/${item.table}.csv: *kept
        - results/tables/${item.table}.md: *kept
        - results/tables/${item.table}.tex: *kept

  other-notebook:
    foreach:
      od100: {table: asoc-2}
      youtube: {table: mewc-4}
    do:
      cmd: python -m pipeline render ${key}
      deps:
        - notebooks/${key}.ipynb
        - results/predictions/${key}
        - data/published.csv
        - pipeline/report
      outs:
        - results/notebooks/${key}.ipynb: *kept
        - results/tables/${item.table}.csv: *kept
        - results/tables/${item.table}.md: *kept
        - results/tables/${item.table}.tex: *kept

  predictions:  # the first seed of each method, as plain CSV; boxes.txt lists their hashes
    foreach: ["${benchmark}"]
    do:
      cmd: python -m pipeline predictions ${item}
      deps:
        - pipeline/runs.py
        - results/predictions/${item}/asoc/asoc
        - results/predictions/${item}/mewc/mewc-vgg16
        - results/predictions/${item}/mewc/mewc-resnet18
        - results/predictions/${item}/baselines
        - results/predictions/${item}/consensus/consensus
        - results/predictions/${item}/detector
      outs:
        - results/predictions/${item}/boxes.txt: *kept
        - results/predictions/${item}/asoc.csv: *kept
        - results/predictions/${item}/mewc-vgg16.csv: *kept
        - results/predictions/${item}/mewc-resnet18.csv: *kept
        - results/predictions/${item}/scda.csv: *kept
        - results/predictions/${item}/ddt.csv: *kept
        - results/predictions/${item}/ddt-plus.csv: *kept
        - results/predictions/${item}/consensus.csv: *kept
        - results/predictions/${item}/consensus-detector.csv: *kept

  summary:
    cmd: python -m pipeline render summary
    deps: [notebooks/summary.ipynb, results/predictions, data/published.csv, pipeline/report]
    params: [datasets, mewc, asoc, baselines, consensus, detector]
    outs:
      - results/notebooks/summary.ipynb: *kept
      - results/tables/summary: *kept
      - results/figures/published-measured.png: *kept
      - results/metrics.json: *kept
      - results/corloc.csv: *kept

  tutorial:
    cmd: python -m pipeline render your-own-photos
    deps: [notebooks/your-own-photos.ipynb, coloc/api.py, coloc/result.py, coloc/methods/consensus]
    outs:
      - results/notebooks/your-own-photos.ipynb: *kept
      - results/figures/sample.jpg: *kept

metrics:
  - results/metrics.json

plots:
  - results/corloc.csv: {template: bar_horizontal, x: corloc, y: method, title: CorLoc (instance protocol)}
