"""Scores exported runs with vot-toolkit and drives a tracker, for check_vot_toolkit.py and check_long_term.py.

This uses the toolkit as a library, since its command line goes online to look for updates.
"""

import json
import sys

from vot.tracker import Registry
from vot.workspace import Workspace

workspace = Workspace.load(sys.argv[1])
(tracker,) = Registry([sys.argv[1]]).resolve(sys.argv[2], storage=workspace.storage.substorage("results"))
experiment, *driven_experiments = workspace.stack
sequences = list(workspace.dataset)
for driven in driven_experiments:
    for sequence in driven.transform(sequences):
        driven.execute(tracker, sequence)
results = [
    analysis.run(experiment, [tracker], experiment.transform(sequences))[0, 0] for analysis in experiment.analyses
]
if experiment.identifier == "longterm":
    print(json.dumps(dict(zip(["tracking_precision", "tracking_recall", "f_score"], results[0]))))
else:
    print(json.dumps({"eao": results[0][0], "accuracy": results[1][0], "robustness": results[1][1]}))
