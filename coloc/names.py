"""The names that users choose from. It imports nothing, so that `--help` is instant."""

METHODS = ("consensus", "consensus-detector", "asoc", "mewc-vgg16", "mewc-resnet18", "scda", "ddt", "ddt-plus")
SOLVERS = ("cers", "lscc", "lscc-bms", "tbma", "frank-wolfe")
FORMATS = ("csv", "coco", "voc", "yolo", "crops")
