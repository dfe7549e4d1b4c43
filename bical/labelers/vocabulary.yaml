# The words that the `rules` labeler knows.
#
# To add your own, write a file of this shape that holds only the additions, and pass it with
# `--set labeler.vocabulary=FILE`.
#
# How a phrase is matched
#   - Whole words, in any case. Hyphens count as spaces.
#   - Plurals in -s and -ies, and British spellings (oedema, tumour, visualised), need no entry.
#   - (a|b) is a choice. An empty choice makes it optional: (left|) base, atelecta(sis|tic).
#   - Where phrases overlap, the one that starts first wins, then the longest. So "pericardial
#     effusion" is never read as "effusion", nor "no change" as "no".
#   - A full stop stands for the end of the sentence.
#
# What a finding can list
#   named_by          phrases that mean it
#   hinted_by         phrases that make it uncertain
#   loosely_named_by  phrases that mean it, unless one of `unless_near` is within five words
#   sites             anatomy that has it when it is `described_as` one of those words, and does
#                     not have it when it is called normal

findings:
  Enlarged Cardiomediastinum:
    sites:
      - (cardiomediastinum|mediastinum)
      - (cardiomediastinal|cardio mediastinal|mediastinal) (silhouette|contour|shadow|width|size|outline|structure|configuration|)
    described_as:
      - (enlarged|enlargement|wide|widened|widening|broad|broadened|broadening|prominent|prominence)

  Cardiomegaly:
    named_by:
      - (cardiomegaly|cardiac hypertrophy|large heart|big heart|large cardiac silhouette)
      - (left|right|) (ventricular|atrial|biventricular|biatrial|chamber) (enlargement|dilatation|dilation)
    hinted_by:
      - (congestive|) (heart|cardiac) failure
      - (chf|ccf)
    sites:
      - (heart|cardiac|cardiopericardial|cardio pericardial) (size|silhouette|shadow|contour|outline|)
      - (cardiothoracic|cardio thoracic) (ratio|index)
      - (ctr|size of the heart)
    described_as:
      - (enlarged|enlargement|enlarging|increased|prominent|prominence|dilated|widened|globular)
      - (is|remains|appears|mildly|slightly|moderately|borderline) large

  Lung Lesion:
    named_by:
      - (lung|pulmonary|bronchogenic) (nodule|mass|masses|lesion|tumor|neoplasm|cancer|carcinoma|malignancy|metastasis|metastases)
      - (coin|cavitary|cavitating|cannonball|cannon ball) lesion
      - (micronodule|pancoast)
    loosely_named_by:
      - (nodule|mass|masses|tumor|neoplasm|carcinoma|adenocarcinoma|malignancy|metastasis|metastases|lesion)
      - (metastatic|neoplastic) (disease|process|deposit)
      - (nodular|masslike|mass like|spiculated) (opacity|density|shadow)
    unless_near:
      - (thyroid|breast|neck|axillary|abdominal|hepatic|liver|renal|splenic|adrenal|skin|cutaneous|chest wall)
      - (bone|bony|osseous|skeletal|lytic|osteolytic|blastic|sclerotic|destructive|rib|vertebral|humeral|humerus)

  Lung Opacity:
    named_by:
      - (opacity|opacification|opacified|infiltrate|infiltration|infiltrative|haziness|shadowing|reticulation)
      - (airspace|air space|alveolar|interstitial|parenchymal|interstitial lung) (disease|process|change|abnormality|pattern|filling|thickening)
      - (ground glass|groundglass|ggo|white out|whiteout)
      - (reticular|reticulonodular|reticulo nodular|miliary) (pattern|change|marking|shadow)
      - (nodular|masslike|mass like|spiculated) (opacity|density|shadow)
    loosely_named_by:
      - (density|scar|scarring)
    unless_near:
      - (bone|bony|osseous|mineral|metallic|metal|breast|surgical|pleural)
    sites:
      - (interstitial|lung|bronchovascular|pulmonary) marking
      - (interstitium|interstitial)
    described_as:
      - (increased|increase in|prominent|prominence|coarse|coarsened|coarsening|accentuated|thickened)

  Edema:
    named_by:
      - (pulmonary|interstitial|alveolar|lung) edema
      - (congestive|) (heart|cardiac) failure
      - (chf|ccf|lvf|left ventricular failure|cardiac decompensation|kerley)
      - (fluid|volume) overload
      - (pulmonary|) (vascular|venous|) congestion
    loosely_named_by:
      - edema
    unless_near:
      - (soft tissue|subcutaneous|chest wall|leg|limb|extremity|pedal|ankle|peripheral|pitting|laryngeal|cerebral|facial|marrow)
    sites:
      - (pulmonary|) (vasculature|vascularity)
      - (pulmonary|) vascular (marking|pattern|)
    described_as:
      - (congested|engorged|engorgement|indistinct|indistinctness)

  Consolidation:
    named_by:
      - consolidat(ion|ive|ed|ing)

  Pneumonia:
    named_by:
      - (pneumonia|bronchopneumonia|pneumonic|pna|lrti)
    loosely_named_by:
      - (infection|infectious|infective)
    unless_near:
      - (granulomatous|urinary|wound|hiv|upper respiratory)

  Atelectasis:
    named_by:
      - (micro|)atelecta(sis|ses|tic)
      - (atx|atel)
    loosely_named_by:
      - collaps(e|ed)
    unless_near:
      - (vertebral|vertebra|tracheal)

  Pneumothorax:
    named_by:
      - (hydro|hemo|pyo|)pneumothora(x|ces|xes)
      - (ptx|pleural air|pleural gas)

  Pleural Effusion:
    named_by:
      - pleural (effusion|fluid|collection)
      - pleural (and|or|/) pericardial effusion
      - (hydro|hemo|chylo|hydropneumo|hemopneumo|pyopneumo)thora(x|ces)
      - empyema
    loosely_named_by:
      - effusion
    unless_near:
      - (pericardial|joint|shoulder|knee)

  Pleural Other:
    named_by:
      - (pleural|pleuroparenchymal|pleural parenchymal) (thickening|scar|scarring|plaque|calcification)
      - fibrothorax

  Fracture:
    named_by:
      - (fracture|fractured|fx|flail chest)

  Support Devices:
    named_by:
      - (tube|catheter|pacemaker|pacer|defibrillator|icd|aicd|picc|ett|ngt|ogt|cvc|drain|stent|tracheostomy|port)
      - (central|central venous|picc|jugular|ij|subclavian) line

  # These have no column, but a report that has one is not No Finding.
  Other Abnormality:
    named_by:
      - (emphysema|emphysematous|copd|hernia|granuloma|scoliosis|pericardial effusion|fibrosis)

# Words that say whether a finding is there.
cues:
  negation:
    - (no|not|without|nor|neither|negative for|free of|clear of|absence of|resolved|resolution of)
  negation_after:
    - (resolved|absent|cleared)
    - (not|no longer) (seen|visualized|identified|present|evident|appreciated|visible|demonstrated)
    - ": (none|no .|negative)"
  hedge:
    - (may|might|could|possible|possibly|questionable|question of|versus|vs|?)
    - (cannot|can not) (exclude|rule out)
  hedge_after:
    - (versus|vs)
    - (cannot|can not|not) (be|) (excluded|ruled out)
  interpretation:
    - (suggest|suggesting|suggestive of|concerning for|suspicious for)
  removal:
    - (removal of|removed)
  removal_after:
    - (removed|removal)
  not_about_image:
    - (history of|evaluate for|if)
  normal:
    - (normal|unremarkable|within normal limits|wnl)
  borderline:
    - borderline
  other_site:
    - (lung|aorta|hilum|hila|hilar|pulmonary artery|bone|chest)
  clause:
    - (but|however|although|though|except|there|which|while|whereas|otherwise|.)
  attachment:
    - with
  verb:
    - (is|are|was|were|has|have|appears)
  persistence:
    - (persists|remains|unchanged|stable)
  assertion:
    - (mild|small|minimal|moderate|stable|unchanged|persistent|the)
  and: [and]
  or: [or, /]
  comma: [","]
  colon: [":"]

# Phrases that mean nothing, though a part of them would.
ignored:
  - (no|without) (significant|) (interval|) change

skipped_sections:
  - (clinical|) (history|indication|information)
  - (comparison|technique)
read_sections:
  - (findings|impression|conclusion)
