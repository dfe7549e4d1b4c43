"""CheXpert's 14 observations. A label is 1 (positive), 0 (negative), -1 (uncertain) or NaN."""

NO_FINDING = "No Finding"

RENAMED = "renamed"
"""A key of a table of labels' `attrs`: by a site's name for a finding, its built-in name."""

FINDINGS = (
    NO_FINDING,
    "Enlarged Cardiomediastinum",
    "Cardiomegaly",
    "Lung Lesion",
    "Lung Opacity",
    "Edema",
    "Consolidation",
    "Pneumonia",
    "Atelectasis",
    "Pneumothorax",
    "Pleural Effusion",
    "Pleural Other",
    "Fracture",
    "Support Devices",
)
