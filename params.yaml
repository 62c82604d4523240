# Every entry under a `variants` is one run on the benchmark, and one row in the tables. It lists
# what differs from the `defaults` above it. docs/pipeline.md gives each key's range.

benchmark: voc07
subset: null  # or a number: use only that many of VOC07's images, which every table then states
training: coco  # for the triplet embedding and the generic mean
heads: [head, head-held-out]  # the box heads that are trained

datasets:  # the others; one that cannot be had is recorded as not run
  od100: {methods: [asoc, scda, ddt, ddt-plus, whole-image]}
  youtube: {version: v1.0, methods: [mewc-vgg16, mewc-resnet18, whole-image]}  # or v2.2
  pascal-coseg:
    methods: [whole-image, scda, ddt, ddt-plus, asoc, asoc-saliency, asoc-cosaliency, asoc-average,
              asoc-vgg16, asoc-vgg16-saliency, asoc-vgg16-cosaliency, asoc-vgg16-average,
              consensus, consensus-plus, consensus-masks, consensus-plus-masks, consensus-plus-sam]
  icoseg:
    methods: [whole-image, scda, ddt, ddt-plus, asoc, asoc-saliency, asoc-cosaliency, asoc-average,
              asoc-vgg16, asoc-vgg16-saliency, asoc-vgg16-cosaliency, asoc-vgg16-average,
              consensus, consensus-dino, consensus-plus, consensus-plus-no-vote, consensus-plus-masks,
              consensus-plus-sam]
  davis:
    methods: [whole-image, scda, ddt, ddt-plus, mewc-vgg16, mewc-vgg16-frank-wolfe, mewc-vgg16-lscc,
              mewc-vgg16-lscc-bms, mewc-vgg16-tbma, mewc-vgg16-objectness, mewc-vgg16-entropy, mewc-resnet18,
              mewc-resnet18-entropy, consensus, consensus-plus, consensus-plus-still,
              consensus-plus-masks, consensus-plus-sam]
  nwpu: {methods: [consensus-plus, consensus]}
  bccd: {methods: [consensus-plus, consensus]}
  # birds: {folder: /data/birds, methods: [consensus, asoc]}

external: {}  # someone's own boxes on the benchmark, as NAME: {boxes: FILE.csv, supervision: TEXT}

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
    asoc-vgg16: {saliency: scda, cosaliency: ddt-vgg16}  # sources that the paper could have had
    asoc-vgg16-saliency: {saliency: scda, cosaliency: ddt-vgg16, combine: saliency}
    asoc-vgg16-cosaliency: {saliency: scda, cosaliency: ddt-vgg16, combine: cosaliency}
    asoc-vgg16-average: {saliency: scda, cosaliency: ddt-vgg16, combine: average}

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
    consensus-no-second-look: {second_look: false}  # the rest take one more ingredient from this one
    consensus-no-salience: {second_look: false, salience: false}
    consensus-no-growth: {second_look: false, grow: false}
    consensus-no-discriminant: {second_look: false, discriminant: false}
    consensus-no-sharpening: {second_look: false, sharpen: false}
    consensus-no-splitting: {second_look: false, split: false}
    consensus-no-joining: {second_look: false, join: false}
  elsewhere:  # variants that only the other data sets run
    consensus-masks: {masks: edges}
    consensus-dino: {backbone: vit_small_patch16_224.dino}  # or any other of timm's ViTs

plus:
  defaults:
    patches: 336
    sample: 400
  variants:
    consensus-plus: {}
    consensus-plus-fast: {patches: 144}
    consensus-plus-no-fusion: {fuse: false}
    consensus-plus-held-out: {head: held-out}
  elsewhere:
    consensus-plus-masks: {masks: edges}
    consensus-plus-sam: {masks: sam}
    consensus-plus-no-vote: {vote: false}
    consensus-plus-still: {motion: false}

detector:
  defaults:
    detector: detr
    nms: 0.5
    k: 20
  variants:
    consensus-detector: {}

studies:  # of our methods, on other tasks than a data set's classes
  per_class: 200  # images of each class, among which strangers are mixed
  strangers: 0.2
  group_sizes: [1, 2, 5, 10, 40]
  folders: [photos, video]  # from data/sources.toml, or labelled folders in COLOC_DATA
  label_counts: [1, 5, 20]
  draws: 3  # of the labelled images
