"""`detector.py A` exports a small detector. `detector.py A B` has PyTorch compare the two."""

import sys

import torch
from helpers import assert_same, export
from modules import net
from torch import nn
from torchvision.ops import FrozenBatchNorm2d, nms, roi_align


def forward(m, image):
    features = m.backbone(image)
    scores, *deltas = m.proposals(features)[0].flatten(1)
    steps = torch.arange(8.0) * 4
    corners = torch.cartesian_prod(steps, steps)
    boxes = torch.cat([corners, corners + 12], 1) + torch.stack(deltas, 1)
    kept = nms(boxes, scores, 0.3)
    pooled = roi_align(features, [boxes[kept]], 2, spatial_scale=0.25)
    return boxes[kept], scores[kept], m.head(pooled.flatten(1)).softmax(1)


torch.manual_seed(0)
backbone = nn.Sequential(nn.Conv2d(3, 8, 4, 4), FrozenBatchNorm2d(8), nn.ReLU())
detector = net(forward, backbone=backbone, proposals=nn.Conv2d(8, 5, 1), head=nn.Linear(32, 3))
image = torch.randn(1, 3, 32, 32)
if len(sys.argv) == 2:
    export(detector, image, to=sys.argv[1])
else:
    assert_same(sys.argv[1], sys.argv[2], image)
