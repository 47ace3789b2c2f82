"""A PyTorch module as a tracker: it correlates a pretrained network's features with those of the first box."""

import cv2
import numpy as np
import timm
import torch

TEMPLATE_SIZE, SEARCH_SIZE, STRIDE = 64, 160, 8


class FeatureMatcher(torch.nn.Module):
    stochastic = False  # so that one run serves every seed

    def __init__(self, model="resnet18.a1_in1k", window=0.2):
        super().__init__()
        self.trunk = timm.create_model(model, pretrained=True, features_only=True, out_indices=[2]).eval()
        self.window = window

    @torch.no_grad()
    def forward(self, image, size):
        """Return the unit features of a square around the box, (1, channels, size / 8, size / 8)."""
        zoom = self.box[2:].mean() / TEMPLATE_SIZE
        center = self.box[:2] + self.box[2:] / 2
        crop = cv2.resize(cv2.getRectSubPix(image, [max(round(size * zoom), 1)] * 2, center), (size, size))
        features = self.trunk(torch.from_numpy(crop).permute(2, 0, 1)[None] / 58 - 2)[0]
        return torch.nn.functional.normalize(features)

    def init(self, image, box):
        self.box = box
        self.template = self(image, TEMPLATE_SIZE)

    def update(self, image):
        response = torch.conv2d(self(image, SEARCH_SIZE), self.template)[0, 0].numpy() / self.template[0, 0].numel()
        hann = np.hanning(len(response))
        row, column = np.unravel_index(np.argmax(response + self.window * np.outer(hann, hann) / 4), response.shape)
        self.box[:2] += (np.array([column, row]) - len(response) // 2) * STRIDE * self.box[2:].mean() / TEMPLATE_SIZE
        return self.box, response[row, column]
