"""One reader for each layout of a dataset on disk."""

from jaxtrack.datasets.layouts import (
    babenko,
    coco,
    cvat,
    davis,
    got10k,
    label_directory,
    label_studio,
    lasot,
    mot,
    nfs,
    otb,
    own,
    tc128,
    tlp,
    tnl2k,
    trackingnet,
    uav123,
    vid,
    vot,
)

# The first reader that recognizes a directory reads it, so the more specific ones come first.
_BENCHMARK_MODULES = (
    tnl2k,
    lasot,
    got10k,
    vid,
    davis,
    uav123,
    mot,
    tc128,
    babenko,
    nfs,
    vot,
    tlp,
    otb,
    trackingnet,
    coco,
)
LAYOUTS = [module.LAYOUT for module in (*_BENCHMARK_MODULES, cvat, label_studio, label_directory, own)]
