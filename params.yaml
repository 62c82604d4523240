# Every entry under a `variants` is one run on the benchmark, and one row in the tables. It lists
# what differs from the `defaults` above it. docs/pipeline.md gives each key's range.

benchmark: voc07
subset: null  # or a number: use only that many of VOC07's images, which every table then states
training: coco  # for the triplet embedding

datasets:  # the others; one that cannot be had is recorded as not run
  od100: {methods: [asoc, scda, ddt, ddt-plus, whole-image]}
  youtube: {version: v1.0, methods: [mewc-vgg16, mewc-resnet18, whole-image]}  # or v2.2
  # birds: {folder: /data/birds, methods: [consensus, asoc]}

mewc:
  defaults:
    detector: detr  # or faster-rcnn, which is unmeasured
    nms: 0.5
    ranking: entropy
    k: 20
    backbone: vgg16
    triplet: true
    margin: 0.25
    solver: cers
    steps_per_image: 20  # a group of 250 images gets 5,000 steps
    seeds: 10
  variants:
    mewc-vgg16: {}
    mewc-vgg16-frank-wolfe: {solver: frank-wolfe}
    mewc-vgg16-lscc: {solver: lscc}
    mewc-vgg16-lscc-bms: {solver: lscc-bms}
    mewc-vgg16-tbma: {solver: tbma}
    mewc-vgg16-sweep: {solver: sweep}
    mewc-vgg16-objectness: {ranking: objectness, triplet: false}
    mewc-vgg16-entropy: {triplet: false}
    mewc-resnet18: {backbone: resnet18}
    mewc-resnet18-objectness: {backbone: resnet18, ranking: objectness, triplet: false}
    mewc-resnet18-entropy: {backbone: resnet18, triplet: false}

asoc:
  defaults:
    saliency: attention  # or scda, or a folder of your own maps
    cosaliency: ddt  # on DINOv2; or ddt-vgg16, or a folder
    combine: mediator
    solver: closed-form  # or cvxpy
    tolerance: 2
    rounds: 30
  variants:
    asoc: {}
    asoc-saliency: {combine: saliency}
    asoc-cosaliency: {combine: cosaliency}
    asoc-average: {combine: average}

baselines:
  defaults:
    backbone: vgg16
  variants:
    scda: {method: scda}
    ddt: {method: ddt}
    ddt-plus: {method: ddt-plus}
    whole-image: {method: whole-image}

consensus:
  defaults:
    patches: 384
    sample: 400
  variants:
    consensus: {}
    consensus-no-salience: {salience: false}
    consensus-no-growth: {grow: false}
    consensus-no-discriminant: {discriminant: false}
    consensus-no-sharpening: {sharpen: false}
    consensus-no-splitting: {split: false}
    consensus-no-joining: {join: false}
    consensus-fit-on-all: {sample: 2500}

detector:
  defaults:
    detector: detr
    nms: 0.5
    k: 20
  variants:
    consensus-detector: {}

studies:  # of consensus, on parts of the benchmark
  per_class: 200  # images of each class, among which strangers are mixed
  strangers: 0.2
  group_sizes: [1, 2, 5, 10, 40]
  folders: [photos, video]  # labelled folders in COLOC_DATA; without them, their figures are kept
