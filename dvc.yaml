# `shared-code` always runs. It follows each other stage's imports, and writes what that stage depends on to
# work/code/. So no source file is listed here, and a comment reruns nothing.
# Network outputs live in a cache outside every stage's outputs, so an interrupted stage resumes.
# Results are `persist`: DVC does not delete them before a stage that may then fail.

stages:
  shared-code:
    cmd: python -m pipeline code
    always_changed: true
    outs:
      - work/code: {cache: false}

  data:
    foreach: ["${benchmark}", "${training}"]
    do:
      cmd: python -m pipeline data ${item}
      deps: [data, "work/code/data/${item}.txt"]
      params: [subset]
      outs:
        - work/datasets/${item}.txt: {cache: false}

  features:
    foreach: ["${benchmark}", "${training}"]
    do:
      cmd: python -m pipeline features ${item}
      deps: ["work/datasets/${item}.txt", work/code/features.txt]
      outs:
        - work/features/${item}.txt: {cache: false}

  constants:
    foreach: ["${training}"]
    do:
      cmd: python -m pipeline constants ${item}
      deps: ["work/datasets/${item}.txt", work/code/constants.txt]
      outs:
        - results/constants/generic_mean.txt: &kept {cache: false, persist: true}
        - results/constants/triplet-resnet18.npy: *kept
        - results/constants/triplet-vgg16.npy: *kept

  # The papers

  mewc:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${mewc.variants}
    cmd: &localize python -m pipeline localize ${item.dataset} ${item.variant}
    deps:
      - &data work/datasets/${item.dataset}.txt
      - &variant work/code/variants/${item.variant}.txt
      - results/constants/triplet-resnet18.npy
      - results/constants/triplet-vgg16.npy
    params: [mewc.defaults, "mewc.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/mewc/${item.variant}: *kept

  asoc:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${asoc.variants}
    cmd: *localize
    deps:
      - *data
      - *variant
    params: [asoc.defaults, "asoc.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/asoc/${item.variant}: *kept

  baselines:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${baselines.variants}
    cmd: *localize
    deps:
      - *data
      - *variant
    params: [baselines.defaults, "baselines.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/baselines/${item.variant}: *kept

  external:
    foreach: ["${benchmark}"]
    do:
      cmd: python -m pipeline external ${item}
      deps: ["work/datasets/${item}.txt", work/code/external.txt]
      outs:
        - results/predictions/${item}/external: *kept

  other-data:
    foreach: ${datasets}
    do:
      cmd: python -m pipeline data ${key}
      deps: [data, "work/code/data/${key}.txt"]
      outs:
        - work/datasets/${key}.txt: {cache: false}

  other-localize:
    foreach: ${datasets}
    do:
      cmd: python -m pipeline localize ${key}
      deps: ["work/datasets/${key}.txt", "work/code/datasets/${key}.txt", coloc/constants]
      params: ["datasets.${key}"]
      outs:
        - results/predictions/${key}: *kept

  # Our methods

  head:
    foreach: ${heads}
    do:
      cmd: python -m pipeline head ${item}
      deps: ["work/datasets/${benchmark}.txt", "work/datasets/${training}.txt", work/code/head.txt]
      outs:
        - results/constants/${item}.safetensors: *kept

  consensus:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${consensus.variants}
    cmd: *localize
    deps:
      - *data
      - *variant
      - results/constants/generic_mean.txt
    params: [consensus.defaults, "consensus.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/consensus/${item.variant}: *kept

  plus:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${plus.variants}
    cmd: *localize
    deps:
      - *data
      - *variant
      - results/constants
    params: [plus.defaults, "plus.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/plus/${item.variant}: *kept

  detector:
    matrix:
      dataset: ["${benchmark}"]
      variant: ${detector.variants}
    cmd: *localize
    deps:
      - *data
      - *variant
      - results/constants/generic_mean.txt
    params: [detector.defaults, "detector.variants.${item.variant}"]
    outs:
      - results/predictions/${item.dataset}/detector/${item.variant}: *kept

  studies:
    foreach: ["${benchmark}"]
    do:
      cmd: python -m pipeline study groups
      deps: ["work/datasets/${item}.txt", work/code/studies/groups.txt, results/constants]
      params: [studies]
      outs:
        - results/predictions/studies/groups: *kept

  study:
    foreach: [folders, labels, classes, review]
    do:
      cmd: python -m pipeline study ${item}
      deps: ["work/datasets/${benchmark}.txt", "work/code/studies/${item}.txt", data, results/constants, coloc/constants]
      params: [studies]
      outs:
        - results/predictions/studies/${item}: *kept

  # Tables and notebooks

  predictions:  # the first seed of each method, as plain CSV
    foreach: ["${benchmark}"]
    do:
      cmd: python -m pipeline predictions ${item}
      deps:
        - work/code/external.txt
        - results/predictions/${item}/asoc/asoc
        - results/predictions/${item}/mewc/mewc-vgg16
        - results/predictions/${item}/mewc/mewc-resnet18
        - results/predictions/${item}/baselines
        - results/predictions/${item}/consensus/consensus
        - results/predictions/${item}/plus/consensus-plus
        - results/predictions/${item}/detector
      outs:
        - results/predictions/${item}/asoc.csv: *kept
        - results/predictions/${item}/mewc-vgg16.csv: *kept
        - results/predictions/${item}/mewc-resnet18.csv: *kept
        - results/predictions/${item}/scda.csv: *kept
        - results/predictions/${item}/ddt.csv: *kept
        - results/predictions/${item}/ddt-plus.csv: *kept
        - results/predictions/${item}/consensus.csv: *kept
        - results/predictions/${item}/consensus-plus.csv: *kept
        - results/predictions/${item}/consensus-detector.csv: *kept

  notebook:
    foreach:
      asoc: {table: asoc-1, runs: "${benchmark}/asoc", keys: asoc}
      mewc: {table: mewc-3, runs: "${benchmark}/asoc", keys: asoc}
      mewc-solvers: {table: mewc-1, runs: "${benchmark}/mewc", keys: mewc}
      mewc-graphs: {table: mewc-2, runs: "${benchmark}/mewc", keys: mewc}
      consensus: {table: beyond, runs: ".", keys: consensus}
      labels: {table: labels, runs: studies, keys: plus}
    do:
      cmd: &render python -m pipeline render ${key}
      deps:
        - notebooks/${key}.ipynb
        - results/predictions/${item.runs}
        - results/predictions/${benchmark}/mewc
        - results/predictions/${benchmark}/baselines
        - results/predictions/${benchmark}/external
        - data/published.csv
        - work/code/notebooks.txt
      params: ["${item.keys}", mewc, baselines, external]
      outs: &table
        - results/notebooks/${key}.ipynb: *kept
        - results/tables/${item.table}.csv: *kept
        - results/tables/${item.table}.md: *kept
        - results/tables/${item.table}.tex: *kept
        - results/tables/verdicts/${item.table}.md: *kept

  other-notebook:
    foreach:
      od100: {table: asoc-2}
      youtube: {table: mewc-4}
      pascal-coseg: {table: pascal-coseg}
      icoseg: {table: icoseg}
      davis: {table: davis}
    do:
      cmd: *render
      deps:
        - notebooks/${key}.ipynb
        - results/predictions/${key}
        - data/published.csv
        - work/code/notebooks.txt
      params: [datasets]
      outs: *table

  summary:
    cmd: python -m pipeline render summary
    deps: [notebooks/summary.ipynb, results/predictions, data/published.csv, work/code/notebooks.txt]
    params: [datasets, external, mewc, asoc, baselines, consensus, plus, detector]
    outs:
      - results/notebooks/summary.ipynb: *kept
      - results/tables/summary: *kept
      - results/figures/published-measured.png: *kept
      - results/metrics.json: *kept
      - results/corloc.csv: *kept

  tutorial:
    cmd: python -m pipeline render your-own-photos
    deps: [notebooks/your-own-photos.ipynb, work/code/tutorial.txt, coloc/constants]
    outs:
      - results/notebooks/your-own-photos.ipynb: *kept
      - results/figures/sample.jpg: *kept

metrics:
  - results/metrics.json

plots:
  - results/corloc.csv: {template: bar_horizontal, x: corloc, y: method, title: CorLoc (instance protocol)}
