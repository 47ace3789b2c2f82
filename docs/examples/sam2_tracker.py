"""SAM 2, through transformers, as a tracker. Its box encloses the predicted mask."""

import cv2
import torch
from transformers import Sam2VideoModel, Sam2VideoProcessor


class Sam2:
    stochastic = False

    def __init__(self, model="facebook/sam2.1-hiera-tiny", device="cpu"):
        self.model = Sam2VideoModel.from_pretrained(model).to(device)
        self.processor = Sam2VideoProcessor.from_pretrained(model)
        self.device = device

    def init(self, image, box):
        x, y, w, h = box.tolist()
        self.session = self.processor.init_video_session(inference_device=self.device)
        self.processor.add_inputs_to_inference_session(
            self.session, 0, obj_ids=1, input_boxes=[[[x, y, x + w, y + h]]], original_size=image.shape[:2]
        )
        self.update(image)

    @torch.no_grad()
    def update(self, image):
        pixels = self.processor(images=image, device=self.device, return_tensors="pt").pixel_values[0]
        output = self.model(self.session, frame=pixels)
        mask = self.processor.post_process_masks([output.pred_masks], [image.shape[:2]])[0][0, 0]
        if not mask.any():
            return None
        return cv2.boundingRect(mask.to("cpu", torch.uint8).numpy()), output.object_score_logits.sigmoid().item()
