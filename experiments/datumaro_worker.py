"""Prints the visible boxes of an export as Datumaro or pycocotools reads them, for check_datumaro.py."""

import json
import re
import sys

import datumaro
from pycocotools.coco import COCO

directory, name = sys.argv[1:]
if name == "coco":
    coco = COCO(f"{directory}/annotations/instances_default.json")
    rows = [
        [coco.imgs[box["image_id"]]["frame_id"], coco.cats[box["category_id"]]["name"], *box["bbox"]]
        for box in coco.anns.values()
    ]
else:
    dataset = datumaro.Dataset.import_from(directory, "mot_seq" if name == "mot" else name)
    labels = dataset.categories()[datumaro.AnnotationType.label]
    origin = int(name == "mot")  # Datumaro keeps MOT's numbering of frames and pixels from 1
    rows = [
        [
            int(re.findall(r"\d+", item.id)[-1]) - origin,
            labels[box.label].name,
            box.x - origin,
            box.y - origin,
            box.w,
            box.h,
        ]
        for item in dataset
        for box in item.annotations
        if not (box.attributes.get("outside") or box.attributes.get("ignored"))
    ]
print(json.dumps(rows, default=float))
