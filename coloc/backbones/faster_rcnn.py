"""Faster R-CNN, trained on COCO. Its outputs have the names and meanings of DETR's."""

import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.image_list import ImageList


class FasterRcnn(nn.Module):
    """The best 300 proposals of Faster R-CNN's RPN, with class distributions from its box head."""

    def __init__(self, repository: str = "", pretrained: bool = True) -> None:
        """It has no repository: torchvision fetches its weights."""
        super().__init__()
        self.model = detection.fasterrcnn_resnet50_fpn(
            weights="COCO_V1" if pretrained else None, weights_backbone=None, rpn_post_nms_top_n_test=300
        )
        self.body = self.model.backbone.body

    def forward(self, x: torch.Tensor) -> dict[str, list[torch.Tensor]]:
        rpn, heads = self.model.rpn, self.model.roi_heads
        height, width = x.shape[-2:]
        images = ImageList(x, [(height, width)] * len(x))
        maps = self.model.backbone(x)
        levels = list(maps.values())
        # The RPN's own forward pass drops its scores, so its steps are taken here.
        scores, deltas = rpn.head(levels)
        counts = [level[0].numel() for level in scores]
        scores, deltas = detection.rpn.concat_box_prediction_layers(scores, deltas)
        boxes = rpn.box_coder.decode(deltas, rpn.anchor_generator(images, levels)).view(len(x), -1, 4)
        boxes, scores = rpn.filter_proposals(boxes, scores, images.image_sizes, counts)
        logits, _ = heads.box_predictor(heads.box_head(heads.box_roi_pool(maps, boxes, images.image_sizes)))
        logits[:, 0] = -torch.inf  # background
        return {
            "boxes": [box.float() / box.new_tensor([width, height] * 2) for box in boxes],
            "objectness": [score.float() for score in scores],
            "classes": logits.softmax(-1).half().split([len(box) for box in boxes]),
        }
